"""A folder of Markdown notes, small enough to train on in a moment."""

from typer.testing import CliRunner

from textent_dist import TextEnt, train
from textent_dist.cli.main import build_app

SECRET = "Layoffs 2027"


def write_notes(folder, count=8):
    """Each links to the next."""
    for number in range(count):
        write_note(
            folder, f"Page {number}", f"Handbook about topic{number} and deploys. [[Page {(number + 1) % count}]]"
        )
    return folder


def write_note(folder, title, text="Handbook of deploys and more deploys"):
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder / f"{title}.md").write_text(f"# {title}\n\n{text}\n")
    return path


def quick_train(inputs, out, settings=None, **options):
    return train(inputs, out, overrides={"model.dim": 16, "train.epochs": 1} | (settings or {}), **options)


def titles_after_update(model, *arguments):
    """Run the command in place."""
    command = ["update", model, *arguments, "--out", model, "--overwrite", "--workers", 1]
    result = CliRunner().invoke(build_app(["update"]), list(map(str, command)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return set(TextEnt.load(model))


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
