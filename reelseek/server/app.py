"""The application: routes, page and guard put together."""

from collections.abc import AsyncIterator
from collections.abc import Collection as Names
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from reelseek.api.collection import Collection
from reelseek.core.errors import ReelseekError
from reelseek.extract.originals import Unavailable
from reelseek.server.export_routes import export_routes
from reelseek.server.following import Follower
from reelseek.server.guard import PAGE, Guard
from reelseek.server.search_routes import search_routes
from reelseek.server.uploads import KeptUploads
from reelseek.server.verify_routes import verify_routes
from reelseek.server.video_routes import video_routes


def create_app(
    videos: Collection, *, model: str | None = None, token: str | None = None, hosts: Names[str] | None = ()
) -> FastAPI:
    """``hosts`` are the names answered to besides loopback's, or ``None`` for any."""
    store = videos.store
    follower, uploads = Follower(videos.searcher, model), KeptUploads()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        follower.stop()
        uploads.clear()

    # FastAPI's own docs page loads Swagger UI from another site, and that would send the description to a third.
    app = FastAPIOffline(
        title="reelseek",
        version=version("reelseek"),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
        lifespan=lifespan,
    )
    app.add_middleware(Guard, token=token, hosts=hosts)
    app.include_router(search_routes(videos, model), prefix="/api")
    app.include_router(verify_routes(videos), prefix="/api")
    app.include_router(video_routes(store, uploads), prefix="/api")
    app.include_router(export_routes(store), prefix="/api")

    @app.exception_handler(ReelseekError)
    def refuse(_: Request, error: ReelseekError) -> JSONResponse:
        status = 404 if isinstance(error, Unavailable) else 400
        return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, status)

    @app.exception_handler(RequestValidationError)
    def refuse_parameters(_: Request, error: RequestValidationError) -> JSONResponse:
        faults = [f"{' '.join(map(str, each['loc'][1:] or each['loc']))}: {each['msg']}" for each in error.errors()]
        return JSONResponse({"detail": "; ".join(faults)}, 422)

    @app.get("/api/health", tags=["Server"])
    def health() -> dict[str, object]:
        """What the server holds. `status` is `ok`, or `behind` with a `detail` while it cannot follow the store."""
        trouble, counts, has_words = follower.trouble, {}, False
        try:
            counts = {feature.name: feature.usable_count for feature in store.all_features()}
            has_words = any(counts[name] for name in counts.keys() & store.text_names())
        except ReelseekError as error:
            trouble = str(error)
        state = {"status": "behind", "detail": trouble} if trouble else {"status": "ok"}
        videos = max(counts.values(), default=0)
        return {**state, "videos": videos, "features": counts, "has_words": has_words, "model": model}

    app.mount("/", StaticFiles(directory=PAGE, html=True))
    return app
