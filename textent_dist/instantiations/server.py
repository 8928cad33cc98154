"""The annotation page's web app."""

from pathlib import Path
from typing import Annotated, Any

from textent_dist.instantiations.session import Answer, Session
from textent_dist.runtime.errors import import_extra


def annotation_app(session: Session) -> Any:
    """Its handlers are async, so that they run one at a time."""
    fastapi = import_extra("fastapi", "instantiations")
    app = fastapi.FastAPI(docs_url=None, redoc_url=None, openapi_url=None)

    @app.get("/state")
    async def state() -> dict[str, Any]:
        return session.view()

    @app.post("/answer")
    async def answer(answer: Annotated[Answer, fastapi.Body()], step: Annotated[int, fastapi.Body()]) -> dict[str, Any]:
        if step != session.view()["step"]:
            raise fastapi.HTTPException(409, "another window has moved on; this is the current pair")
        try:
            session.answer(answer)
        except OSError as error:
            raise fastapi.HTTPException(507, str(error)) from None
        return session.view()

    files = import_extra("fastapi.staticfiles", "instantiations").StaticFiles
    app.mount("/", files(directory=Path(__file__).with_name("page"), html=True))
    return app
