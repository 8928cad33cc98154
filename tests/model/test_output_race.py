"""Two runs of a command with the same output file."""

import pytest
from typer.testing import CliRunner

from tests.model.planets import make_model, save
from textent_dist import UserError
from textent_dist.cli.main import build_app
from textent_dist.io import outputs


@pytest.mark.parametrize(
    ("arguments", "taken"),
    [("encode model texts.csv --out a.npy", "a.npy"), ("export model --out a.tsv", "a.metadata.tsv")],
)
def test_the_slower_run_keeps_the_others_file(tmp_path, monkeypatch, arguments, taken):
    save(make_model(), tmp_path / "model")
    (tmp_path / "texts.csv").write_text("text\ngas giant\n")
    monkeypatch.chdir(tmp_path)
    # `recover` is the first step under a lock, so the other run ends between the first check and the lock.
    monkeypatch.setattr(outputs, "recover", lambda path: path.name == taken and path.write_text("theirs"))
    with pytest.raises(UserError, match=f"{taken} exists"):
        CliRunner().invoke(build_app(arguments.split()[:1]), arguments.split(), catch_exceptions=False)
    assert (tmp_path / taken).read_text() == "theirs"
