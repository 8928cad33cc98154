import re
import unicodedata
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textent_dist.io import unicode

FORMS = ["NFC", "NFD", "NFKC", "NFKD"]
MARKS = "\u0301\u0323\u0344\u0345\u0f73\u3099\uff9e\u200d\u093e─"


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.lists(st.text(MARKS, min_size=25, max_size=60) | st.text("aệｶ \u1112\u1161", max_size=3)).map("".join))
def test_the_result_is_the_standard_librarys(text):
    assert [unicode.normalize(form, text) for form in FORMS] == [unicodedata.normalize(form, text) for form in FORMS]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("marks", ["\u0301\u0323", "\u0f73", "\u0301\uff9e", "\U0001d165\u0334"])
def test_the_insertion_sort_is_left_nothing_to_move(monkeypatch, form, marks):
    def watched(form, text):
        decomposed = "NFKD" if "K" in form else "NFD"
        unsorted = "".join(unicodedata.normalize(decomposed, character) for character in text)
        assert unicodedata.is_normalized(decomposed, unsorted)
        return unicodedata.normalize(form, text)

    monkeypatch.setattr(unicode, "unicodedata", SimpleNamespace(**vars(unicodedata) | {"normalize": watched}))
    assert unicode.normalize(form, "a" + marks * 500) == unicodedata.normalize(form, "a" + marks * 500)


def test_the_package_normalises_in_no_other_way():
    files = Path(unicode.__file__).parents[1].rglob("*.py")
    direct = re.compile(r"unicodedata\.normalize|from unicodedata import .*\bnormalize")
    assert [file.name for file in files if direct.search(file.read_text(encoding="utf-8"))] == ["unicode.py"]
