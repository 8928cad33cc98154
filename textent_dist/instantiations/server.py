"""The annotation page's web app."""

from pathlib import Path
from typing import Annotated, Any

from textent_dist.instantiations.session import Answer, NeedsConfirmation, Session
from textent_dist.runtime.errors import UserError, import_extra


def annotation_app(session: Session) -> Any:
    """Its handlers are async, so that they run one at a time."""
    fastapi = import_extra("fastapi", "instantiations")
    app = fastapi.FastAPI(docs_url=None, redoc_url=None, openapi_url=None)

    @app.get("/state")
    async def state() -> dict[str, Any]:
        return session.view()

    @app.post("/answer")
    async def answer(
        answer: Annotated[Answer, fastapi.Body()],
        view: Annotated[str | None, fastapi.Body()] = None,
        confirmed: Annotated[bool, fastapi.Body()] = False,
    ) -> dict[str, Any]:
        """`view` is the id of the state that was on screen. The reply is the next state, with what was saved."""
        if view is None:
            raise fastapi.HTTPException(409, "this answer does not name its pair; reload the page")
        try:
            outcome = session.answer(answer, view, confirmed)
        except NeedsConfirmation as question:
            raise fastapi.HTTPException(428, question.pairs) from None
        except UserError as error:
            raise fastapi.HTTPException(409, str(error)) from None
        except OSError as error:
            raise fastapi.HTTPException(507, str(error)) from None
        return session.view() | {"outcome": outcome}

    files = import_extra("fastapi.staticfiles", "instantiations").StaticFiles
    app.mount("/", files(directory=Path(__file__).with_name("page"), html=True))
    return app
