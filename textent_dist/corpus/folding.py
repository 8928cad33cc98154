"""Folding: one spelling for all the ways in which people type a word."""

import re
import unicodedata

from textent_dist.io.unicode import normalize

# Accents, but not those of the Cyrillic letters й, ў and ї. Then Hebrew's points, and Arabic's vowel marks, hamza and
# tatweel. The marks of other scripts (Devanagari, Thai, the voicing of kana) are letters, and stay.
_OPTIONAL_MARKS = re.compile(
    "[\u0300-\u036f\u1dc0-\u1dff\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"
    "\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06dc\u06df-\u06e8\u06ea-\u06ed]"
    "(?<![иИуУ]\u0306)(?<![іІ]\u0308)"
)
# Letters that Unicode does not decompose, and what people type for them.
_LATIN = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "æ": "ae", "œ": "oe"}
_ARABIC = {"\u0671": "\u0627", "\u0649": "\u064a", "\u06cc": "\u064a", "\u06a9": "\u0643", "\u0629": "\u0647"}
_PLAIN = _LATIN | {letter.upper(): plain.upper() for letter, plain in _LATIN.items()} | _ARABIC
_PLAIN |= {"ı": "i", "ß": "ss", "ς": "σ"}
_VARIANTS = re.compile(rf"[{''.join(_PLAIN)}]|[^\D0-9]")
_TONE = re.compile("([\u0300\u0301\u0303\u0309\u0323])([a-zA-Z\u0302\u0306\u031b]+)")


def fold(text: str) -> str:
    """Without accents and optional vowel marks, and with plain letters and digits. Capitals and line ends stay."""
    if text.isascii():
        return text
    bare = _OPTIONAL_MARKS.sub("", normalize("NFKD", text))
    return normalize("NFC", _VARIANTS.sub(_plain, bare))


def without_marks(text: str) -> str:
    """Without accents and optional vowel marks, and otherwise the same."""
    return normalize("NFC", _OPTIONAL_MARKS.sub("", normalize("NFD", text)))


def with_tones_last(text: str) -> str:
    """Each Vietnamese tone mark at its word's end, since writers put it on different vowels: hòa, hoà."""
    return normalize("NFC", _TONE.sub(r"\2\1", normalize("NFD", text)))


def _plain(variant: re.Match[str]) -> str:
    return _PLAIN.get(variant[0]) or str(unicodedata.decimal(variant[0]))
