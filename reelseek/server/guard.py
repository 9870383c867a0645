"""What every request must pass before it reaches a route."""

import hmac
import re
import secrets
from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_UPLOAD_BYTES = 1 << 30
PAGE = Path(__file__).parent / "page"
_ENTRANCES = ("/", "/docs")
_FOR_SIGNING_IN = "/style.css"
_LOOPBACK_NAMES = {"localhost", "127.0.0.1", "[::1]"}
# The report has its styles inside it.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; media-src 'self' blob:; "
    "frame-ancestors 'none'"
)
# FastAPI starts Swagger UI from a script inside the page.
_DOCS_POLICY = f"{_POLICY}; script-src 'self' 'unsafe-inline'"
_HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Checks the host, origin, token and upload size. ``hosts`` is ``None`` where a token guards a public address."""

    def __init__(self, app: ASGIApp, token: str | None, hosts: Collection[str] | None) -> None:
        self._app, self._token = app, _Token(token) if token else None
        self._hosts = None if hosts is None else _LOOPBACK_NAMES.union(hosts)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                policy = _DOCS_POLICY if scope["path"] == "/docs" else _POLICY
                headers = MutableHeaders(scope=message)
                headers.update({**_HEADERS, "Content-Security-Policy": policy})
                # After an upgrade, a browser must not mix old scripts with new ones.
                headers.setdefault("Cache-Control", "no-cache")
            await send(message)

        answer = self._intercept(Request(scope)) if scope["type"] == "http" else None
        await (answer or self._app)(scope, receive, send_guarded)

    def _intercept(self, request: Request) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        # Another site can point its own name at 127.0.0.1, but cannot forge this header.
        if self._hosts is not None and re.sub(r":\d+$", "", headers.get("host", "")).lower() not in self._hosts:
            return _refusal(400, "This server answers only to localhost.")
        if path.startswith("/api/") and headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return _refusal(403, "Other sites may not use this API.")
        if self._token and path in _ENTRANCES and self._token.is_in_address(request):
            return self._token.welcome(path)
        if self._token and path != _FOR_SIGNING_IN and not self._token.is_carried_by(request):
            if path in _ENTRANCES:
                return _sign_in(was_wrong="token" in request.query_params)
            return _refusal(401, "Send 'Authorization: Bearer TOKEN', or open /?token=TOKEN in a browser.")
        if request.method == "POST":
            if not headers.get("content-length", "").isdigit() or "transfer-encoding" in headers:
                return _refusal(411, "An upload must state its Content-Length.")
            if int(headers["content-length"]) > MOST_UPLOAD_BYTES:
                return _refusal(413, f"Uploads are limited to {MOST_UPLOAD_BYTES >> 30} GiB.")
        return None


class _Token:
    """A host's ports share their cookies, so each token has a cookie of its own, which does not spell it out."""

    def __init__(self, token: str) -> None:
        self._token = token.encode(errors="replace")
        self._cookie_name = f"reelseek_{hmac.digest(self._token, b'name', 'sha256').hex()[:8]}"
        self._cookie = hmac.digest(self._token, b"value", "sha256").hex()

    def is_in_address(self, request: Request) -> bool:
        """A form writes a space as "+". In a link that was pasted together, "+", "&" and "%" mean themselves."""
        pasted = request.scope["query_string"].decode(errors="replace").removeprefix("token=")
        offers = (request.query_params.get("token", ""), unquote(pasted), pasted)
        return any(secrets.compare_digest(offer.encode(), self._token) for offer in offers)

    def is_carried_by(self, request: Request) -> bool:
        # Starlette reads a header's bytes as Latin-1.
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ").encode("latin-1")
        cookie = request.cookies.get(self._cookie_name, "").encode()
        return secrets.compare_digest(bearer, self._token) or secrets.compare_digest(cookie, self._cookie.encode())

    def welcome(self, path: str) -> Response:
        response = RedirectResponse(f".{path}", 303)
        response.set_cookie(self._cookie_name, self._cookie, httponly=True, samesite="lax")
        return response


def _sign_in(*, was_wrong: bool) -> Response:
    page = (PAGE / "sign-in.html").read_text("utf-8")
    return HTMLResponse(page.replace(" hidden>", ">") if was_wrong else page, 401)


def _refusal(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)
