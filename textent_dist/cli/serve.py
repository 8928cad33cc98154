"""`textent serve`."""

from typing import Annotated

import typer

from textent_dist.cli.model import Approximate, LinkerPath, SecondEncoderName
from textent_dist.runtime.errors import UserError, import_extra


def serve(
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="A model folder, or a name on the Hub.")
    ] = None,
    linker: LinkerPath = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="0.0.0.0 opens the service to the network, with no log-in.")] = "127.0.0.1",
    approximate: Approximate = False,
    second_encoder: SecondEncoderName = None,
) -> None:
    """Serve the explorer and a JSON API; with a linker, TAGME's API too."""
    if model is None and linker is None:
        raise UserError("there is nothing to serve; give a MODEL, --linker LINKER, or both")
    if model is None and second_encoder is not None:
        raise UserError("--second-encoder applies to the search of a MODEL; give one, or remove it")
    import_extra("fastapi_offline", "serve")
    from textent_dist.linking import Linker
    from textent_dist.model import TextEnt
    from textent_dist.runtime.serving import serve_app
    from textent_dist.web.app import create_app
    from textent_dist.web.schemas import MAX_BODY_BYTES

    # Mapped files would change under the server when a new version is copied over them.
    loaded = None
    if model is not None:
        loaded = TextEnt.load(model, approximate=approximate, in_memory=True, second_encoder=second_encoder)
    loaded_linker = None if linker is None else Linker.load(linker, in_memory=True)
    serve_app(create_app(loaded, loaded_linker), host, port, max_body_bytes=MAX_BODY_BYTES)
