"""What every request must pass before it reaches a route."""

import re
import secrets
from collections.abc import Collection

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_UPLOAD_BYTES = 1 << 30
_COOKIE = "reelseek_token"
_LOOPBACK_NAMES = {"localhost", "127.0.0.1", "[::1]"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Checks the host, origin, token and upload size. ``hosts`` is ``None`` where a token guards a public address."""

    def __init__(self, app: ASGIApp, token: str | None, hosts: Collection[str] | None) -> None:
        self._app, self._token = app, token
        self._hosts = None if hosts is None else _LOOPBACK_NAMES.union(hosts)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self._intercept(Request(scope)) if scope["type"] == "http" else None
        await (answer or self._app)(scope, receive, send_guarded)

    def _is_token(self, offered: str) -> bool:
        return secrets.compare_digest(offered.encode(errors="replace"), (self._token or "").encode())

    def _intercept(self, request: Request) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        # Another site can point its own name at 127.0.0.1, but cannot forge this header.
        if self._hosts is not None and re.sub(r":\d+$", "", headers.get("host", "")).lower() not in self._hosts:
            return _refusal(400, "This server answers only to localhost.")
        if path.startswith("/api/") and headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return _refusal(403, "Other sites may not use this API.")
        if self._token:
            if path == "/" and self._is_token(request.query_params.get("token", "")):
                response = RedirectResponse("/", 303)
                response.set_cookie(_COOKIE, self._token, httponly=True, samesite="lax")
                return response
            offers = (headers.get("authorization", "").removeprefix("Bearer "), request.cookies.get(_COOKIE, ""))
            if not any(map(self._is_token, offers)):
                return _refusal(401, "Send 'Authorization: Bearer TOKEN', or open /?token=TOKEN in a browser.")
        if request.method == "POST":
            if not headers.get("content-length", "").isdigit() or "transfer-encoding" in headers:
                return _refusal(411, "An upload must state its Content-Length.")
            if int(headers["content-length"]) > MOST_UPLOAD_BYTES:
                return _refusal(413, f"Uploads are limited to {MOST_UPLOAD_BYTES >> 30} GiB.")
        return None


def _refusal(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)
