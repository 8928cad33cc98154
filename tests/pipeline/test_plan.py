"""What a run decides, with no corpus and no training."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from textent_dist import UserError
from textent_dist.pipeline.plan import Facts, make_plan
from textent_dist.training import config
from textent_dist.training.checkpoints import Checkpoint, Provenance
from textent_dist.training.config import load_config, load_settings
from textent_dist.training.records import Position

DATA = {"the number of documents": 60}
OF_0_2_0 = Path(__file__).parents[1] / "released/0.2.0/work/runs/model/step-000000000003/checkpoint.json"


def saved(recipe="default", overrides=(), final=False, spectral=True):
    """The checkpoint of a run after its first epoch."""
    plan = replace(make_plan(load_settings(recipe, overrides), Facts(data=DATA), False), spectral=spectral)
    provenance = Provenance(*json.loads(json.dumps(plan.provenance)))
    return Checkpoint(Path("step-9"), [], Position(epoch=1, steps=9), provenance, final)


def plan(checkpoint, overrides=(), recipe="default", overwrite=False, data=DATA, **facts):
    return make_plan(load_settings(recipe, overrides), Facts(checkpoint=checkpoint, data=data, **facts), overwrite)


@pytest.fixture
def new_release(tmp_path, monkeypatch):
    """Call it to ship a default recipe with other values."""

    def ship():
        shipped = shutil.copytree(config.SHIPPED, tmp_path / "configs")
        changed = {"train.dropout": 0.125, "train.epochs": 77, "corpus.max_words": 7, "other_starts.input_rate": 9.0}
        values = {**load_settings().defaults, **changed, "corpus.holdout": 5}
        (shipped / "default.toml").write_text("".join(f"{key} = {json.dumps(values[key])}\n" for key in values))
        monkeypatch.setattr(config, "SHIPPED", shipped)

    return ship


def test_without_a_checkpoint_a_run_begins():
    begun = plan(None)
    assert begun.resume is None and begun.config == load_config() and not begun.note


@pytest.mark.parametrize("change", [{}, {"train.epochs": 99}, {"run.threads": 3}, {"checkpoint.keep": 9}])
def test_free_keys_may_change(change):
    resumed = plan(checkpoint := saved(), change)
    assert resumed.resume is checkpoint and resumed.config == load_config(overrides=change) and not resumed.note


@pytest.mark.parametrize(("final", "overwrite"), [(False, False), (False, True), (True, False), (True, True)])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"overrides": {"train.seed": 1, "model.dim": 8}}, "train.seed was 0 and is now 1"),
        ({"overrides": {}}, "model.dim was 8 and is now"),
        ({"recipe": "paper"}, " was "),
        ({"data": {"the number of documents": 61}}, "documents was 60 and is now 61"),
        ({"overrides": {"train.max_steps": 3, "model.dim": 8}}, "train.max_steps is now 3"),
    ],
)
def test_any_other_change_is_refused_unless_a_finished_run_is_overwritten(change, reason, final, overwrite):
    checkpoint = saved(overrides={"model.dim": 8}, final=final)
    arguments = {"overrides": {"model.dim": 8}, "overwrite": overwrite} | change
    if final and overwrite:
        anew = plan(checkpoint, **arguments)
        assert anew.resume is None and reason in anew.note
    else:
        with pytest.raises(UserError, match=f"{reason}.*--restart"):
            plan(checkpoint, **arguments)


def test_new_pretrained_vectors_replace_only_a_finished_run():
    assert plan(saved(final=True), overwrite=True, changed_init_file="vectors.txt").resume is None
    assert plan(saved(), overwrite=True, changed_init_file="vectors.txt").resume


def test_the_inputs_decide_their_own_sections():
    paper = load_config("paper")
    decided = plan(None, prepared_with=paper.corpus, previous_finish=paper.finish).config
    assert (decided.corpus, decided.finish, decided.train) == (paper.corpus, paper.finish, load_config().train)


@pytest.mark.parametrize("spectral", [True, False])
def test_a_run_keeps_its_recipe_when_a_release_changes_it(new_release, spectral):
    checkpoint, then = saved(spectral=spectral), load_settings().config(spectral)
    new_release()
    resumed = plan(checkpoint)
    assert resumed.resume and resumed.config == then != load_settings().config(spectral)
    assert f"train.dropout={then.train.dropout}" in resumed.note
    assert plan(replace(checkpoint, provenance=resumed.provenance)).config == then
    with pytest.raises(UserError, match=r"train.dropout was .* and is now 0.125"):
        plan(checkpoint, {"train.dropout": 0.125})
    assert plan(replace(checkpoint, final=True), {"train.seed": 1}, overwrite=True).config.train.dropout == 0.125


def test_a_checkpoint_of_0_2_0_keeps_that_releases_recipe(new_release):
    identity = json.loads(OF_0_2_0.read_text())["identity"]
    checkpoint = Checkpoint(OF_0_2_0.parent, [], Position(epoch=1), Provenance(identity, None), False)
    new_release()
    resumed = plan(checkpoint, {"model.dim": 16}, data={})
    assert resumed.resume and (resumed.config.train.dropout, resumed.config.train.epochs) == (0.4, 3)
    assert (resumed.config.corpus.max_words, resumed.config.finish.topic_boost) == (2000, 0.5)


def test_a_checkpoint_resumes_when_the_config_has_gained_or_lost_keys(new_release):
    checkpoint = saved()
    for record in (checkpoint.provenance.identity, checkpoint.provenance.recipes["default"]):
        record["train.removed"] = 1
        for gained in ("corpus.holdout", "train.dropout"):
            record.pop(gained, None)
    new_release()
    resumed = plan(checkpoint)
    # The first has a default in its dataclass, and the second only the recipe's value.
    assert resumed.resume and (resumed.config.corpus.holdout, resumed.config.train.dropout) == (0, 0.125)
    with pytest.raises(UserError, match=r"corpus.holdout was 0 and is now 5"):
        plan(checkpoint, {"corpus.holdout": 5})
