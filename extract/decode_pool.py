"""Supervises the decoding processes."""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Generic, Self, TypeVar

from reelseek.core.cluster import outside_ray
from reelseek.core.errors import ReelseekError
from reelseek.core.s3 import Unreachable
from reelseek.extract.decode_worker import AnyJob, Ended, Message

HANG_SECONDS = 60
_MOST_UNREACHABLE_IN_A_ROW = 4
_WORKER_CODE = "from reelseek.extract.decode_worker import main; main()"
_BROKEN_PIPE = (EOFError, OSError, pickle.UnpicklingError)
_CRASH_SIGNALS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP")
_WINDOWS_ABORT, _WINDOWS_FAULTS_FROM, _WINDOWS_CTRL_C = 3, 0xC0000000, 0xC000013A

Tag = TypeVar("Tag")


def _is_crash(status: int) -> bool:
    """Whether a process died by its own fault. On Windows, one that is killed has a positive status too."""
    if status < 0:
        return any(-status == getattr(signal, name, None) for name in _CRASH_SIGNALS)
    return status == _WINDOWS_ABORT or (status >= _WINDOWS_FAULTS_FROM and status != _WINDOWS_CTRL_C)


class _Worker:
    def __init__(self) -> None:
        self.awaited, self.silent_seconds, self.dismissed = False, 0, False
        self._process, self._greeted = self._start(), False

    @staticmethod
    def _start() -> subprocess.Popen[bytes]:
        # In a session of its own, Ctrl-C does not reach it and look like a crash.
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER_CODE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            env=outside_ray(os.environ),
        )

    def run(self, job: AnyJob) -> Iterator[Message]:
        if self._process.poll() is not None:
            self._restart()
        # A process that dies before its greeting may have been killed, so it gets a second chance.
        if not self._has_started() and not self.dismissed:
            self._restart()
        if not self._has_started():
            raise ReelseekError(f"The decoder does not start. Try: python -c '{_WORKER_CODE}'")
        process = self._process
        assert process.stdin and process.stdout
        message = None
        try:
            pickle.dump(job, process.stdin)
            process.stdin.flush()
            while not isinstance(message, Ended):
                self.silent_seconds, self.awaited = 0, True
                message = pickle.load(process.stdout)
                self.awaited = False
                if message is not None:
                    yield message
        except _BROKEN_PIPE:
            hung, self.awaited = self.silent_seconds >= HANG_SECONDS, False
            status = process.wait()
            if hung:
                yield Ended(f"the decoder hung for {HANG_SECONDS} s")
            elif _is_crash(status):
                yield Ended(f"the decoder crashed ({status})")
            else:
                yield Ended(f"the decoder was stopped from outside ({status})", passing=True)

    def _has_started(self) -> bool:
        assert self._process.stdout
        if not self._greeted:
            try:
                pickle.load(self._process.stdout)
            except _BROKEN_PIPE:
                return False
        self._greeted = True
        return True

    def _restart(self) -> None:
        self.close()
        self._process, self._greeted = self._start(), False

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        with contextlib.suppress(OSError):
            self._process.communicate()


class DecodePool(Generic[Tag]):
    """Runs tagged jobs on worker processes. Each waits once it is ``backlog`` messages ahead: memory stays flat."""

    def __init__(self, jobs: Iterable[tuple[Tag, AnyJob]], workers: int, backlog: int = 32) -> None:
        self._jobs, self._taking = iter(jobs), threading.Lock()
        self._messages: queue.Queue[tuple[Tag, Message] | Exception | None] = queue.Queue(backlog * workers)
        self._closed, self._unreachable = threading.Event(), 0
        self._workers = [_Worker() for _ in range(workers)]
        self._threads = [threading.Thread(target=self._serve, args=[w], daemon=True) for w in self._workers]
        for thread in (*self._threads, threading.Thread(target=self._watch, daemon=True)):
            thread.start()

    def _serve(self, worker: _Worker) -> None:
        try:
            while not self._closed.is_set():
                with self._taking:
                    item = next(self._jobs, None)
                if item is None:
                    break
                for message in worker.run(item[1]):
                    self._put((item[0], message))
                    if isinstance(message, Ended):
                        self._stop_if_unreachable(message)
        except Exception as error:
            self._put(error)
        finally:
            worker.close()
            self._put(None)

    def _stop_if_unreachable(self, ended: Ended) -> None:
        """One object may be beyond a server. If all are, waiting for each in turn would never end."""
        with self._taking:
            self._unreachable = self._unreachable + 1 if ended.unreachable else 0
            if self._unreachable >= _MOST_UNREACHABLE_IN_A_ROW:
                raise Unreachable(f"{ended.cause} What was extracted is kept; run again to go on.")

    def _put(self, item: tuple[Tag, Message] | Exception | None) -> None:
        while not self._closed.is_set():
            with contextlib.suppress(queue.Full):
                return self._messages.put(item, timeout=0.1)
        return None

    def _watch(self) -> None:
        # Counting wake-ups, not reading a clock, keeps a suspended job from looking hung.
        while not self._closed.wait(1):
            for worker in self._workers:
                if worker.awaited:
                    worker.silent_seconds += 1
                    if worker.silent_seconds >= HANG_SECONDS:
                        worker.kill()

    def __iter__(self) -> Iterator[tuple[Tag, Message] | None]:
        """Messages as they come, with a ``None`` after each idle second."""
        running = len(self._workers)
        while running:
            try:
                item = self._messages.get(timeout=1)
            except queue.Empty:
                yield None
                continue
            if isinstance(item, Exception):
                raise item
            if item is None:
                running -= 1
            else:
                yield item

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        for worker in self._workers:
            worker.dismissed = True
            worker.kill()
        for thread in self._threads:
            thread.join(5)
