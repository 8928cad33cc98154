"""The entry point: finds the command, runs it, and turns bad input into one message."""

import atexit
import errno
import gc
import logging
import sys
from collections.abc import Callable
from importlib import import_module

import typer

from textent_dist.io.stdout import flush_stdout, set_up_stdout
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

# Each command is the function, or the Typer group, of its own name in the module given.
COMMANDS = {
    "train": "train",
    "prepare": "prepare",
    "inspect": "prepare",
    "search": "model",
    "encode": "model",
    "export": "model",
    "index": "index",
    "update": "update",
    "linker": "linker",
    "link": "linker",
    "serve": "serve",
    "eval": "evaluate",
    "classify": "evaluate",
    "complete-types": "evaluate",
    "instantiations": "instantiations",
    "bench": "bench",
}


def build_app(names: list[str]) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(help="Entity and document vectors, and entity linking, from a linked knowledge base.")(lambda: None)
    for name in names:
        command = getattr(import_module(f"textent_dist.cli.{COMMANDS[name]}"), name.replace("-", "_"))
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, no_args_is_help=True)
        else:
            app.command(name)(command)
    return app


def run(command: Callable[[], object]) -> None:
    """Run a command with its messages on standard error. A failure that is no bug ends in one line, and status 1."""
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        try:
            command()
        finally:
            flush_stdout()
    except BrokenPipeError:
        sys.exit(1)
    except UserError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and not error.filename:
            # Every output names itself, so a library was writing.
            sys.exit(f"error: the disk of a cache or of the temporary folder is full ({error}); free some space")
        sys.exit(f"error: {error}")
    except MemoryError as error:
        sys.exit(f"error: out of memory ({error}); use a smaller input or a larger machine")
    except RuntimeError as error:
        if not ("torch" in sys.modules and isinstance(error, sys.modules["torch"].OutOfMemoryError)):
            raise
        sys.exit("error: the GPU is out of memory; lower train.batch_size or model.dim, or use more GPUs")
    finally:
        log.removeHandler(handler)


def main() -> None:
    # Or the last collection walks all of Numba's objects, for 0.3 s. Triton would report its frozen ones as leaks.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
    set_up_stdout()
    named = [name for name in sys.argv[1:2] if name in COMMANDS]
    run(lambda: build_app(named or list(COMMANDS))(prog_name="textent"))
