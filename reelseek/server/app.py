"""The application: routes, page and guard put together."""

from collections.abc import AsyncIterator
from collections.abc import Collection as Names
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from reelseek.api.collection import Collection
from reelseek.core.errors import ReelseekError
from reelseek.server.following import Follower
from reelseek.server.guard import Guard
from reelseek.server.search_routes import search_routes
from reelseek.server.video_routes import video_routes

_PAGE = Path(__file__).parent / "page"


def create_app(
    videos: Collection, *, model: str | None = None, token: str | None = None, hosts: Names[str] | None = ()
) -> FastAPI:
    """``hosts`` are the names answered to besides loopback's, or ``None`` for any."""
    store = videos.store
    follower = Follower(videos.searcher, model)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        follower.stop()

    # FastAPI's own docs pages load scripts from other sites.
    app = FastAPI(title="reelseek", version=version("reelseek"), docs_url=None, redoc_url=None, lifespan=lifespan)
    app.add_middleware(Guard, token=token, hosts=hosts)
    app.include_router(search_routes(videos, model), prefix="/api")
    app.include_router(video_routes(store), prefix="/api")

    @app.exception_handler(ReelseekError)
    def refuse(_: Request, error: ReelseekError) -> JSONResponse:
        return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, 400)

    @app.exception_handler(RequestValidationError)
    def refuse_parameters(_: Request, error: RequestValidationError) -> JSONResponse:
        return JSONResponse({"detail": "; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors())}, 422)

    @app.get("/api/health")
    def health() -> dict[str, object]:
        """What the server holds. `status` is `ok`, or `behind` with a `detail` while it cannot follow the store."""
        trouble, counts = follower.trouble, {}
        try:
            counts = {feature.name: len(feature.usable) for feature in store.features()}
        except ReelseekError as error:
            trouble = str(error)
        state = {"status": "behind", "detail": trouble} if trouble else {"status": "ok"}
        return {**state, "videos": max(counts.values(), default=0), "features": counts, "model": model}

    @app.get("/docs", include_in_schema=False)
    def docs() -> FileResponse:
        return FileResponse(_PAGE / "docs.html")

    app.mount("/", StaticFiles(directory=_PAGE, html=True))
    return app
