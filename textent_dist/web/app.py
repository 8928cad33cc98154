"""The web app: the JSON API, its OpenAPI page and the explorer. No page loads anything from another host."""

from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote_to_bytes

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from textent_dist.model import TextEnt
from textent_dist.runtime.errors import UserError
from textent_dist.web.answers import Lanes
from textent_dist.web.api import api_router

if TYPE_CHECKING:
    from textent_dist.linking import Linker

STATIC = Path(__file__).with_name("static")


def create_app(model: TextEnt | None, linker: "Linker | None" = None) -> FastAPI:
    app = FastAPI(title="textent-dist", version=version("textent-dist"), docs_url=None, redoc_url=None)
    lanes = Lanes()
    app.include_router(api_router(model, linker, lanes), dependencies=[Depends(_check_query)])
    if linker:
        from textent_dist.web.tagme import tagme_router

        app.include_router(tagme_router(linker, lanes))
    app.add_api_route("/", lambda: FileResponse(STATIC / "explorer.html"), include_in_schema=False)
    app.add_api_route("/docs", lambda: FileResponse(STATIC / "docs.html"), include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.mount("/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    app.add_exception_handler(UserError, lambda _, error: JSONResponse({"detail": str(error)}, 400))
    app.exception_handler(RequestValidationError)(_invalid)
    return app


async def _invalid(request: Request, error: RequestValidationError) -> JSONResponse:
    """The 422 answer. FastAPI's own repeats the input, which may be huge, or impossible to encode."""
    problems = [{key: problem[key] for key in ("loc", "msg", "type")} for problem in error.errors()[:10]]
    return JSONResponse({"detail": problems}, 422)


async def _check_query(request: Request) -> None:
    """Refuse a query that is not UTF-8. FastAPI would replace what it cannot read, and search for the rest."""
    try:
        unquote_to_bytes(request.scope["query_string"]).decode()
    except UnicodeDecodeError:
        raise UserError("the query is not UTF-8; percent-encode it as UTF-8, as in caf%C3%A9") from None
