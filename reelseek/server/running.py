"""Starting the server."""

import ipaddress
import socket
import sys
from collections.abc import Callable

import uvicorn

from reelseek.api.collection import Collection
from reelseek.core.errors import ReelseekError
from reelseek.server.app import create_app

_SHORTEST_TOKEN = 8


def serve(
    videos: Collection,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    model: str | None = None,
    on_ready: Callable[[str], None] = lambda url: None,
) -> None:
    """Serve until interrupted. ``on_ready`` gets the address once models and index are warm."""
    try:
        loopback = host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        loopback = False
    if not (loopback or token):
        raise ReelseekError(f"Listening on '{host}' would open the videos to the network. Set REELSEEK_TOKEN first.")
    if token and len(token) < _SHORTEST_TOKEN:
        raise ReelseekError(f"The token must be at least {_SHORTEST_TOKEN} characters long.")
    name = f"[{host}]" if ":" in host else host
    with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
        # Accepted sockets inherit this. Without it, each kept-alive reply waits 40 ms on an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = create_app(videos, model=model, token=token, hosts={name} if loopback else None)
        on_ready(f"http://{name}:{listener.getsockname()[1]}")
        sys.stdout.flush()
        # An access log would keep queries and tokens.
        uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=3)).run(
            [listener]
        )
