"""Unicode normalisation in linear time.

`unicodedata.normalize` puts the combining marks after a letter in order by insertion sort, so that 100,000 of them
take many seconds, and no other thread runs meanwhile. Use `normalize` from here on any text that a user gives.
"""

import re
import unicodedata
from itertools import groupby
from typing import Literal

Form = Literal["NFC", "NFD", "NFKC", "NFKD"]

_FEW_MARKS = 32
# Combining marks are no word characters. Runs of symbols match too, which does no harm.
_MANY_MARKS = re.compile(rf"[^\x00-\u02ff\w]{{{_FEW_MARKS},}}")


def normalize(form: Form, text: str) -> str:
    """The same result as `unicodedata.normalize`."""
    if len(text) <= _FEW_MARKS:
        return unicodedata.normalize(form, text)
    if unicodedata.is_normalized(form, text):
        return text
    decomposed: Form = "NFKD" if "K" in form else "NFD"
    if decomposed == "NFKD":
        # The half-width voicing marks are the only word characters that decompose to nothing but marks.
        text = text.replace("\uff9e", "\u3099").replace("\uff9f", "\u309a")
    return unicodedata.normalize(form, _MANY_MARKS.sub(lambda marks: _in_order(marks[0], decomposed), text))


def _in_order(marks: str, form: Form) -> str:
    """Decompose, and sort each run of marks by combining class. That leaves the insertion sort nothing to do."""
    characters = "".join([unicodedata.normalize(form, mark) for mark in marks])
    runs = groupby(characters, lambda character: unicodedata.combining(character) > 0)
    return "".join(["".join(sorted(run, key=unicodedata.combining)) for _, run in runs])
