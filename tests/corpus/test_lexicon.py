from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from Stemmer import Stemmer, algorithms

from tests.corpus.samples import article, prepared, whole, write_jsonl
from textent_dist import UserError
from textent_dist.arrays.strings import Strings
from textent_dist.corpus import numbering
from textent_dist.corpus.folding import fold
from textent_dist.corpus.languages import LANGUAGES
from textent_dist.corpus.lexicon import Families, join_words, match_words
from textent_dist.corpus.tokenizer import Tokenizer

ENGLISH = Tokenizer(flexible=True, language="english")
FORMS = st.builds(
    "{}{}".format, st.sampled_from(["cafe", "café", "stor", "run", "x"]), st.sampled_from(["", "s", "e", "ed", "ing"])
)


def lexicon_of(text, tokenizer=ENGLISH):
    counts = Counter(tokenizer.words(text))
    families = Families.of(Strings.from_strings(counts), np.array(list(counts.values())), tokenizer.stemming)
    return families.lexicon(np.arange(len(families.words)))


def vocabulary_of(tmp_path, *texts, **settings):
    corpus = write_jsonl(tmp_path / "c.jsonl", [article(f"T{n}", text) for n, text in enumerate(texts)])
    return prepared(corpus, settings={"tokenizer": "flexible"} | settings).vocabulary


@pytest.mark.parametrize(
    ("language", "written", "typed"),
    [
        ("english", "stores", "STORED"),
        ("english", "maxSize", "max_size"),
        ("english", "e-mails", "email"),
        ("spanish", "azúcar", "azucar"),
        ("french", "développées", "developpees"),
        ("french", "développées", "développer"),
        ("french", "oeuvre", "Œuvre"),
        ("german", "Straße", "STRASSE"),
        ("polish", "Łódź", "lodz"),
        ("turkish", "ışıklar", "IŞIKLAR"),
        ("turkish", "İstanbul", "ISTANBUL"),
        ("greek", "οδός", "ΟΔΟΣ"),
        ("russian", "ёлками", "елка"),
        ("russian", "servers", "server"),
        ("arabic", "الطَّالِبُ", "طالب"),
        ("none", "الأسماك", "الاسماك"),
        ("none", "שָׁלוֹם", "שלום"),
        ("none", "٢٠٢٤", "２０２４"),
        ("none", "ガス", "ｶﾞｽ"),
    ],
)
def test_forms_of_one_word_share_a_row(language, written, typed):
    tokenizer = Tokenizer(flexible=True, language=language)
    words = lexicon_of(f"other {written}", tokenizer)
    row = words.find(tokenizer.words(written)[-1])
    assert words[row] == tokenizer.words(written)[-1]
    assert tokenizer.ids([typed], words)[1][-1:].tolist() == [row]


@pytest.mark.parametrize(
    "pair", ["c c++", "c# c++", "3.14 314", "мой мои", "їх іх", "कल काल", "ป่า ปา", "かき がき", "책 채"]
)
def test_different_words_stay_apart(pair):
    first, second = (Tokenizer(flexible=True).terms(word)[-1] for word in pair.split())
    assert first != second


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(FORMS, min_size=1, unique_by=fold), st.lists(st.lists(FORMS, max_size=5), max_size=3))
def test_ids_match_the_oracle(corpus, texts):
    def stem(word):
        return Stemmer("english").stemWord(word).replace("é", "e")

    words = ENGLISH.load_words(lexicon_of(" ".join(corpus)).tensors("w"), "w")
    by_stem = {stem(word): row for row, word in enumerate(words)}
    assert set(words) <= set(corpus) and len(by_stem) == len(words) == len(set(map(stem, corpus)))
    by_form = {word.replace("é", "e"): by_stem[stem(word)] for word in corpus}
    offsets, ids = ENGLISH.ids(list(map(" ".join, texts)), words)
    for number, text in enumerate(texts):
        rows = [by_form.get(word.replace("é", "e"), by_stem.get(stem(word), -1)) for word in text]
        assert words.find_all(Strings.from_strings(text)).tolist() == rows == list(map(words.find, text))
        assert ids[offsets[number] : offsets[number + 1]].tolist() == [row for row in rows if row >= 0]


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("The app stores data in one folder.", "english"),
        ("steel bolts M8", "english"),
        ("El azúcar y el limón van en la masa.", "spanish"),
        ("Le sucre et les citrons sont dans la pâte.", "french"),
        ("Der Zucker und die Zitrone sind in dem Teig.", "german"),
        ("Ошибка в модуле: the name of the file is not in the list", "russian"),
        ("يبيع التاجر الفاكهة في المساء", "arabic"),
    ],
)
def test_the_corpus_chooses_its_language(tmp_path, text, language):
    assert vocabulary_of(tmp_path, text).tokenizer.language == language


def test_a_language_can_be_named(tmp_path):
    assert set(LANGUAGES) - set(algorithms()) == {"vietnamese"}
    assert "stored" not in vocabulary_of(tmp_path, "the stores", language="none").words
    with pytest.raises(UserError, match=r"corpus\.language is 'en'; choose one of auto, none, arabic"):
        vocabulary_of(tmp_path, "the stores", language="en")


def test_forms_are_counted_together_and_the_commonest_is_shown(tmp_path):
    vocabulary = vocabulary_of(tmp_path, "stores stored rare", "stores", min_word_count=3)
    assert list(vocabulary.words) == ["stores"]
    assert (vocabulary.word_counts.tolist(), vocabulary.word_documents.tolist()) == ([3], [2])


def test_no_form_comes_from_a_page_that_was_left_out(tmp_path):
    corpus = write_jsonl(tmp_path / "c.jsonl", [article("A", "stores"), article("B", "storing secrets", "A")])
    data = prepared(corpus, settings={"tokenizer": "flexible", "min_inlinks": 1})
    assert set(data.vocabulary.words.forms) == {"a", "stores"}


def test_a_large_corpus_has_no_row_for_a_hyphenated_word_of_one_page(tmp_path, monkeypatch):
    records = [article("lib-a", "needs lib-b"), article("lib-b"), article("lib-c")]
    corpus, flexible = write_jsonl(tmp_path / "c.jsonl", records), {"tokenizer": "flexible"}
    assert "lib-a" in prepared(corpus, settings=flexible).vocabulary.words
    monkeypatch.setattr(numbering, "MOST_RARE_HYPHENATED", 1)
    data = prepared(corpus, settings=flexible)
    assert " ".join(data.vocabulary.words.take(whole(data).title_words)) == "lib a lib b lib-b lib c"


def test_pretrained_vectors_go_by_spelling_and_then_by_order():
    words, names = lexicon_of("stores runs cafés zebra"), ["E/zebra", "store", "Run", "stores", "running", "cafe"]
    matches = dict(zip(words, match_words(words, names, "E/").tolist(), strict=True))
    assert matches == {"stores": 3, "runs": 2, "cafés": 5, "zebra": -1}


def test_joined_lexicons_know_the_forms_of_both():
    new, old = lexicon_of("runs runs zebra"), lexicon_of("cafés cafés running")
    joined = join_words(new, old, np.append(old.find_all(new), 0))
    assert list(joined) == ["runs", "zebra", "cafés"]
    assert list(map(joined.find, ["running", "zebras", "cafes", "café"])) == [0, 1, 2, 2]


def test_vietnamese_words_differ_by_their_accents(tmp_path):
    texts = "Má của tôi và con ma là bạn, mà không có mã.", "Tôi bán cà phê và bàn ở Khánh Hòa, được một bạn khen."
    vocabulary = vocabulary_of(tmp_path, *texts)
    words = vocabulary.words
    rows = [words.find(word) for word in ("ma", "má", "mà", "mã", "bạn", "bán", "bàn")]
    assert len(set(rows)) == len(rows) and min(rows) >= 0
    assert words.find("mả") == -1
    typed = vocabulary.tokenizer.ids(["ca phe duoc ban HOÀ"], words)[1]
    assert [words[row] for row in typed.tolist()] == ["cà", "phê", "được", "bạn", "hòa"]
