import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textent_dist.arrays.strings import StringTable
from textent_dist.corpus.tokenizer import Tokenizer

FLEXIBLE = Tokenizer(flexible=True)
WORD = r"[^\W_]+(?:(?<!\d)(?:\+\+|[+#](?![^\W_])))?"
COMPOUND = rf"{WORD}(?:(?:[-&]|_+){WORD})*"
NAME = rf"{COMPOUND}(?:(?:\.|::)_*{COMPOUND})*"
HUMP = r"(?<=[a-zé])(?=[A-ZÉ])|(?<=.)(?=[A-ZÉ][a-zé]{2})"


def oracle(text):
    """The flexible tokenizer's words, in their own case, by regular expressions."""
    for name in re.findall(NAME, text):
        compounds = re.findall(COMPOUND, name)
        for compound in compounds:
            words = re.findall(WORD, compound)
            for word in words:
                bare = word.rstrip("+#")
                parts = re.split(HUMP, bare)
                yield from parts * (len(parts) > 1)
                yield from [bare] * (len(bare) > 1 and bare != word)
                yield word
            yield from [compound] * (len(words) > 1)
        yield from [name] * (len(compounds) > 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("C, C++ and C#. Ｃ＋＋ F♯", "c c++ and c# c++ f#"),
        ("C++11 GTK+ Ctrl+C 18+ page#top", "c++ 11 gtk gtk+ ctrl c 18 page top"),
        ("on_error_stop x86_64", "on error stop on_error_stop x86 64 x86_64"),
        ("os.path.is_file()", "os path is file is_file os.path.is_file"),
        ("libfoo-dev std::map", "libfoo dev libfoo-dev std map std::map"),
        ("HTMLParser getURLs IPv6", "html parser htmlparser get urls geturls ipv6"),
        ("End. Start--stop... _so_", "end start stop so"),
        ("l'eau l’eau lʼeau", "l eau l eau l eau"),
        ("책을 C#으로", "책 책을 을 c# 으 으로 로"),
    ],
)
def test_words(text, words):
    assert FLEXIBLE.words(text) == words.split()


@settings(derandomize=True, deadline=None, max_examples=1500, database=None)
@given(st.text("aabéABÉ1 ,-_.:&+#", max_size=30))
def test_words_and_spans_match_the_oracle(text):
    expected, spans = list(oracle(text)), FLEXIBLE.spans(text).tolist()
    assert FLEXIBLE.words(text) == [word.lower() for word in expected]
    assert [text[start:end] for start, end in spans] == expected
    assert [end for _, end in spans] == sorted(end for _, end in spans)
    assert len(spans) <= 2 * len(text)  # the room that the kernel is given


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.text("abB -_.東京", max_size=12), max_size=3))
def test_a_known_identifier_hides_its_parts(texts):
    known = sorted({word for text in texts for word in FLEXIBLE.words(text)})[::2]
    offsets, ids = FLEXIBLE.ids(texts, StringTable.of(known), parts=False)
    for text, first, end in zip(texts, offsets, offsets[1:], strict=False):
        pairs = zip(FLEXIBLE.words(text), FLEXIBLE.spans(text).tolist(), strict=True)
        found = [(word, set(range(*span))) for word, span in pairs if word in known]
        expected = [word for word, own in found if not (word.isascii() and any(own < other for _, other in found))]
        assert [known[id] for id in ids[first:end]] == expected


def test_a_long_identifier_gives_words_in_proportion():
    text = "aB_" * 20_000 + "aB." * 20_000
    words = FLEXIBLE.split([text]).strings
    assert list(words) == [word.lower() for word in oracle(text)]
    assert len(words.blob) < 5 * len(text)
