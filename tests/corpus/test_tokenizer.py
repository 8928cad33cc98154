import re
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textent_dist.arrays.strings import StringTable
from textent_dist.corpus import characters
from textent_dist.corpus.tokenizer import Tokenizer

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
MIXED = st.text(
    st.sampled_from("aZ9 .-_+Éé\u0301\u0323東京あかタ\u3099ไทำ่हि\u093c\u200d한\u1112\u1161ﬁ㍿😀\ud800")
    | st.characters()
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't max_size, 3.14!", "don t max size 3 14"),
        ("हिन्दी भाषा। नमस्ते", "हिन्दी भाषा नमस्ते"),
        ("ที่นี่ดี", "ที่นี่ นี่ดี"),
        ("北京大学", "北 北京 京 京大 大 大学 学"),
        ("東京タワーはiPhone の", "東 東京 京 京タ タワ ワー ーは iphone の"),
        ("Cafe\u0301 CAFÉ ＡＢＣ ﬁne co\u00adop", "café café abc fine coop"),
        ("Straße İstanbul ΟΔΟΣ οδος", "straße istanbul οδοσ οδοσ"),
        ("한국어 문장 😀", "한국어 문장"),
        ("", ""),
    ],
)
def test_words(text, words):
    assert Tokenizer().words(text) == words.split()


def test_settings_are_kept():
    tokenizer = Tokenizer.from_json(Tokenizer(lowercase=False).to_json())
    assert tokenizer.words("Tōkyō 東京へ") == ["Tōkyō", "東", "東京", "京", "京へ"]


def test_spans_are_in_the_callers_string():
    text = "😀 Cafe\u0301, \u1112\u1161 x"
    assert [text[start:end] for start, end in Tokenizer().spans(text)] == ["Cafe\u0301", "\u1112\u1161", "x"]


@seeded
@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_matches_a_regular_expression(text):
    assert Tokenizer().words(text) == re.findall("[a-z0-9]+", text.lower())


@seeded
@given(st.lists(MIXED, max_size=4), st.booleans())
def test_all_paths_agree(texts, flexible):
    tokenizer = Tokenizer(flexible=flexible)
    each = [tokenizer.words(text) for text in texts]
    assert each == [tokenizer.words(unicodedata.normalize("NFD", text)) for text in texts]
    assert list(map(len, each)) == [len(tokenizer.spans(text)) for text in texts]
    known = sorted({word for words in each for word in words})[::2]
    offsets, ids = tokenizer.ids(texts, StringTable.from_strings(known))
    for number, words in enumerate(each):
        assert [known[id] for id in ids[offsets[number] : offsets[number + 1]]] == [w for w in words if w in known]


@pytest.mark.parametrize("flexible", [False, True])
def test_composing_never_changes_the_number_of_words(flexible):
    tokenizer = Tokenizer(flexible=flexible)
    composed = [c for code in range(0x30000) if unicodedata.normalize("NFD", c := chr(code)) != c]
    for form in ("NFD", "NFC"):
        texts = [f"a{c}a {c} あ{c} A{c}b AB{c}b {c}+ a-{c}" for c in composed]
        words = tokenizer.split([unicodedata.normalize(form, text) for text in texts])
        assert len(words.spans) == len(words.strings) == len(tokenizer.split(texts).spans)


def test_threads_that_come_at_once_share_one_character_table(monkeypatch):
    both_inside, entry = Barrier(2), characters._entry

    def waiting(character, lowercase):
        if character == "a":
            both_inside.wait(60)
        return entry(character, lowercase)

    monkeypatch.setattr(characters, "_tables", {})
    monkeypatch.setattr(characters, "_entry", waiting)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(characters.character_table, [True, True])
    assert first is second
