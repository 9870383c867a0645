"""A real S3 server on loopback, SeaweedFS, for the tests and benchmarks of buckets."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reelseek.benchmarks.processes import free_port, scratch_folder
from reelseek.core.errors import ReelseekError
from reelseek.core.s3 import client_for

KEY_ID, SECRET = "dummy-key-id", "dummy-secret-key"
_HOST = "127.0.0.1"
_START_SECONDS = 60


def weed_program() -> str | None:
    return shutil.which("weed")


class Server:
    """Holds one bucket, ``videos``. It can be killed, and started again with what it held."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.port = folder, free_port()
        ports = {
            f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        }
        identity = {"name": "test", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self._options = ports | {
            "ip": _HOST,
            "ip.bind": _HOST,
            "master.telemetry": "false",
            "dir": folder,
            "master.electionTimeout": "200ms",
            "master.heartbeatInterval": "50ms",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 16,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": folder / "filer.sock",
            "s3": "true",
            "s3.port": self.port,
            "s3.port.iceberg": 0,
            "s3.localSocket": folder / "s3.sock",
            "s3.config": folder / "s3.json",
        }
        self.client = client_for("videos", f"http://{_HOST}:{self.port}", "us-east-1", _dummy_keys)

    def environment(self, port: int | None = None) -> dict[str, str]:
        """Leads reelseek to this server, or to a relay before it, and away from any real account."""
        return {
            "AWS_ENDPOINT_URL_S3": f"http://{_HOST}:{port or self.port}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_SESSION_TOKEN": "",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def start(self) -> None:
        if not (weed := weed_program()):
            raise ReelseekError("This needs SeaweedFS's `weed` on PATH. conda-forge has it as seaweedfs.")
        log = self._folder / "log"
        with log.open("ab") as file:
            command = [weed, "-logtostderr", "server", *(f"-{name}={value}" for name, value in self._options.items())]
            self._process = subprocess.Popen(command, stdout=file, stderr=file, cwd=self._folder, env={})
        started = time.monotonic()
        while not self._takes_objects():
            if self._process.poll() is not None or time.monotonic() - started > _START_SECONDS:
                self.kill()
                raise ReelseekError(f"SeaweedFS did not start: {log.read_text()[-500:]}")
            time.sleep(0.1)

    def _takes_objects(self) -> bool:
        """The first object makes the bucket."""
        try:
            socket.create_connection((_HOST, self.port)).close()
            self.client.put("ready", b"yes")
        except Exception:
            return False
        return True

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def put(self, key: str, content: Path | bytes) -> None:
        # SeaweedFS drops parts that come side by side while it is making room.
        self.client.put(key, content, max_concurrency=1)

    def upload(self, source: Path, prefix: str) -> str:
        """Copy a folder's files to below a prefix, and give its address."""
        for file in source.rglob("*"):
            if file.is_file():
                self.put(f"{prefix}/{file.relative_to(source).as_posix()}", file)
        return f"s3://videos/{prefix}"


def _dummy_keys() -> Any:
    return {"access_key_id": KEY_ID, "secret_access_key": SECRET, "token": None, "expires_at": None}


@contextlib.contextmanager
def running_server() -> Iterator[Server]:
    with scratch_folder() as folder:
        server = Server(folder)
        server.start()
        try:
            yield server
        finally:
            server.kill()


class Relay:
    """Stands before a server as a network would. It counts what passes, and can be slow or break.

    Attributes:
        delay_seconds: Added to each request.
        bytes_left: Once so many more have been answered, every connection is cut.
    """

    def __init__(self, server_port: int) -> None:
        self.requests, self.bytes_answered, self.delay_seconds, self.bytes_left = 0, 0, 0.0, float("inf")
        self._server_port, self._counting = server_port, threading.Lock()
        self._listener = socket.create_server((_HOST, 0))
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError), socket.create_connection((_HOST, self._server_port)) as server:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pass_answers, args=[server, client], daemon=True).start()
            for request in iter(lambda: client.recv(1 << 16), b""):
                with self._counting:
                    self.requests += 1
                time.sleep(self.delay_seconds)
                server.sendall(request)
            server.shutdown(socket.SHUT_RDWR)

    def _pass_answers(self, server: socket.socket, client: socket.socket) -> None:
        with contextlib.suppress(OSError):
            for part in iter(lambda: server.recv(1 << 16), b""):
                with self._counting:
                    self.bytes_answered += len(part)
                    self.bytes_left -= len(part)
                if self.bytes_left < 0:
                    break
                client.sendall(part)
        with contextlib.suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
