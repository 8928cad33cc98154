"""What each character is to the tokenizer, and how it is spelled in a word."""

import unicodedata

import numpy as np

from textent_dist.io.unicode import normalize

UNLISTED, SEPARATOR, INVISIBLE, MARK, LETTER, IDEOGRAPH, SYLLABLE = range(7)
"""Ideographs and syllables belong to the scripts that put no spaces between words."""

KIND_SHIFT = 56
MAX_SPELLING = 6
SPELLING_MASK = (1 << 8 * MAX_SPELLING) - 1

# The traits that tell an identifier's parts. They lie between the spelling and the kind, in the flexible table only.
CAPITAL, SMALL, DIGIT, PUNCTUATION, IN_IDENTIFIER = (1 << 8 * MAX_SPELLING + bit for bit in range(5))
"""Every letter and digit has IN_IDENTIFIER, and PUNCTUATION is that which an identifier may hold."""

_IDEOGRAPHS = [(0x3005, 0x3007), (0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF)]
# Thai and Lao, Myanmar, Khmer, Tai scripts, kana and Bopomofo, Yi.
_SYLLABLES = [(0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x1950, 0x19DF), (0x1A20, 0x1AAF)]
_SYLLABLES += [(0x3040, 0x312F), (0x31F0, 0x31FF), (0xA000, 0xA48F)]
_ZERO_WIDTH_SPACE = "\u200b"
APOSTROPHE_LETTERS = "\u02b9\u02bb\u02bc\u02bd\u02be\u02bf"
"""Unicode calls these letters, and people type an apostrophe for them."""
_PUNCTUATION = {sign: sign for sign in "-_.:&+#"} | {"\u2010": "-", "♯": "#"}
_tables: dict[tuple[bool, bool], np.ndarray] = {}


def character_table(lowercase: bool, flexible: bool = False) -> np.ndarray:
    """By code point: the kind in the top byte, then the traits, and the spelling's UTF-8 from the lowest byte up.

    Listing all of Unicode would take longer than most commands run, so characters are listed when first met.
    """
    if (lowercase, flexible) not in _tables:
        table = np.zeros(0x110000, np.int64)
        table[:128] = _entries(list(range(128)), lowercase, flexible)
        _tables.setdefault((lowercase, flexible), table)  # threads that come at once must all get the same table
    return _tables[lowercase, flexible]


def list_characters(codes: np.ndarray, lowercase: bool, flexible: bool = False) -> None:
    """Add to the table those of `codes` that it lacks."""
    table = character_table(lowercase, flexible)
    unlisted = list(set(codes[table[codes] == UNLISTED].tolist()))
    table[unlisted] = _entries(unlisted, lowercase, flexible)


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def lowered(text: str) -> str:
    """As the tokenizer spells a word in lower case: one letter for one, whatever its place."""
    return normalize("NFC", text).replace("İ", "i").lower().replace("ς", "σ")


def join_surrogates(text: str) -> str:
    """After undoing escapes: Java and JavaScript write an emoji as two. Half a pair becomes U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _entries(codes: list[int], lowercase: bool, flexible: bool) -> list[int]:
    entry = _flexible_entry if flexible else _entry
    return [entry(chr(code), lowercase) for code in codes]


def _entry(character: str, lowercase: bool) -> int:
    category = unicodedata.category(character)
    if (category == "Cf" and character != _ZERO_WIDTH_SPACE) or "VARIATION SEL" in unicodedata.name(character, ""):
        return INVISIBLE << KIND_SHIFT
    if category[0] not in "LMN":
        return SEPARATOR << KIND_SHIFT
    # Full-width letters, ligatures and the like take their plain forms.
    spelling = normalize("NFKC", character)
    if len(spelling.encode()) > MAX_SPELLING or any(unicodedata.category(part)[0] not in "LMN" for part in spelling):
        spelling = character
    if lowercase:
        spelling = lowered(spelling)
    return _kind(character, spelling[0]) << KIND_SHIFT | int.from_bytes(spelling.encode(), "little")


def _flexible_entry(character: str, lowercase: bool) -> int:
    if sign := _PUNCTUATION.get(normalize("NFKC", character)):
        # Spelled from the second byte: a lowest byte of 0 is what ends a word of ASCII.
        return SEPARATOR << KIND_SHIFT | PUNCTUATION | ord(sign) << 8
    if normalize("NFC", character) in APOSTROPHE_LETTERS:
        return SEPARATOR << KIND_SHIFT
    entry = _entry(character, lowercase)
    if entry >> KIND_SHIFT != LETTER:
        return entry
    base = normalize("NFD", character)[0]
    # Korean attaches particles to its nouns, so it is read by syllables and their pairs, as Chinese is.
    if "\u1100" <= base <= "\u11ff":
        return (IDEOGRAPH if base < "\u1160" else MARK) << KIND_SHIFT | entry & SPELLING_MASK
    return entry | IN_IDENTIFIER | CAPITAL * base.isupper() | SMALL * base.islower() | DIGIT * base.isdecimal()


def _kind(character: str, plain: str) -> int:
    if unicodedata.category(plain)[0] == "M":
        return MARK
    for kind, ranges in ((IDEOGRAPH, _IDEOGRAPHS), (SYLLABLE, _SYLLABLES)):
        if not character.isdecimal() and any(low <= ord(plain) <= high for low, high in ranges):
            return kind
    return LETTER
