import pytest

from textent_dist.runtime.errors import UserError
from textent_dist.training.config import load_config


def test_the_paper_recipe_has_the_papers_settings():
    config = load_config("paper")
    corpus, train = config.corpus, config.train
    assert (corpus.min_word_count, corpus.min_entity_count, corpus.min_inlinks) == (5, 3, 5)
    assert (corpus.max_words, corpus.max_entities, config.model.dim) == (2000, 300, 300)
    assert (train.epochs, train.batch_size, train.negatives, train.dropout) == (50, 100, 100, 0.5)
    assert (train.optimizer, train.score, train.shared_negatives) == ("adadelta", "dot", False)
    assert (config.init.method, config.init.weighting, config.examples.crop_words) == ("skipgram", "uniform", 0)


def test_overrides_take_the_type_of_their_key():
    config = load_config("default", ["train.epochs = 3", "Corpus.Lead_Only=True", "train.optimizer=Adadelta"])
    assert (config.train.epochs, config.corpus.lead_only, config.train.optimizer) == (3, True, "adadelta")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_changes_only_what_it_names(tmp_path, encoding, newline):
    file = tmp_path / "mine.toml"
    file.write_text('base = "paper"\n\n[train]\ndropout = 0\n', encoding=encoding, newline=newline)
    assert load_config(file) == load_config("paper", {"train.dropout": 0.0})


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "did you mean train.epochs"),
        ("batch_size=3", "did you mean train.batch_size"),
        ("init.method=skipgrams", "did you mean skipgram"),
        ("train.epochs=many", "must be a whole number"),
        ("train.dropout=nan", "must be a number"),
        ("train.dropout=1", "less than 1"),
        ("corpus.lead_only=2", "true or false"),
        ("train.epochs", "section.key=value"),
    ],
)
def test_a_bad_override_says_what_to_write(override, message):
    with pytest.raises(UserError, match=message):
        load_config("default", [override])


@pytest.mark.parametrize(
    ("text", "message"),
    [("[train]\nepochs = = 2", "line 2"), ("[trian]\nepochs = 2", "train.epochs"), ("[train]\nepochs = 2.5", "whole")],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    file = tmp_path / "mine.toml"
    file.write_text(text)
    with pytest.raises(UserError, match=f"mine.toml.*{message}"):
        load_config(file)
