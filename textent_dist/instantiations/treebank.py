"""CoNLL-U files: their own tokens and trees, and gold pairs from GUMBridge's SetRel key."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from textent_dist.instantiations.candidates import Text
from textent_dist.instantiations.parse import Parse
from textent_dist.runtime.errors import UserError

_NEW_DOCUMENT = re.compile(r"#\s*newdoc(?:\s+id\s*=\s*(.*\S))?")
_SET_RELATION = re.compile(r"set-(?:member|subset):(\d{1,9})\.(\d{1,9})-(\d{1,9})<(\d{1,9})\.(\d{1,9})-(\d{1,9})")
_PENN = re.compile(r"[A-Z$]{2,4}")
_TAGS = {"NOUN": "NN", "PROPN": "NNP", "PRON": "PRP", "NUM": "CD", "DET": "DT", "ADJ": "JJ", "VERB": "VB", "AUX": "VB"}


class _Token(NamedTuple):
    place: str
    fields: list[str]
    joined: bool
    """To the next token, with no space between."""


def read_conllu(lines: Iterable[str], path: Path) -> Iterator[Text]:
    """One text for each `# newdoc`. `path` serves for titles and messages."""
    title = path.name.partition(".")[0]
    sentences: list[list[_Token]] = []
    # Of a multiword token such as "3-4 aren't" while it is open: the id of its last word, and its MISC field.
    last_word, its_misc = 0, ""
    for number, line in enumerate(lines, 1):
        line = line.lstrip("\ufeff")  # files may be joined end to end
        place, fields = f"{path}, line {number}", line.strip().split("\t")
        if document := _NEW_DOCUMENT.match(line):
            yield from [_text(title, sentences)] if sentences else []
            title, sentences = document[1] or place, []
        elif not line.strip() or line.lstrip().startswith("#"):
            continue
        elif len(fields) != 10:
            raise UserError(f"{place} has {len(fields)} fields; a CoNLL-U token has 10, separated by tabs")
        elif several := re.fullmatch(r"\d+-(\d{1,9})", fields[0]):
            last_word, its_misc = int(several[1]), fields[9]
        elif "." not in fields[0]:
            if fields[0] == "1":
                sentences.append([])
            if not sentences or fields[0] != str(len(sentences[-1]) + 1):
                raise UserError(f"{place}: the id {fields[0]} is out of order; number each sentence's tokens from 1")
            inside_token = int(fields[0]) < last_word
            misc = its_misc if int(fields[0]) == last_word else fields[9]
            sentences[-1].append(_Token(place, fields, joined=inside_token or "SpaceAfter=No" in misc))
            if not inside_token:
                last_word = 0
    yield from [_text(title, sentences)] if sentences else []


def _text(title: str, sentences: list[list[_Token]]) -> Text:
    parse, pieces, length, firsts = Parse(), [], 0, []
    for number, sentence in enumerate(sentences):
        firsts.append(len(parse.words))
        parse.heads += [firsts[-1] + head for head in _heads(sentence)]
        for token in sentence:
            _, word, lemma, upos, xpos, features, _, relation = token.fields[:8]
            parse.starts.append(length)
            parse.words.append(word or "_")
            parse.lemmas.append((word if lemma == "_" else lemma).lower())
            parse.tags.append(xpos if _PENN.fullmatch(xpos) and xpos != upos else _tag(upos, features))
            parse.relations.append(relation)
            parse.sentences.append(number)
            space = "" if token.joined else " "
            pieces.append(parse.words[-1] + ("\n" if token is sentence[-1] else space))
            length += len(pieces[-1])

    def span(place: str, sentence: int, first: int, last: int) -> tuple[int, int]:
        if not (1 <= sentence <= len(sentences) and 1 <= first <= last <= len(sentences[sentence - 1])):
            raise UserError(f"{place}: SetRel names {sentence}.{first}-{last}, which the document lacks; correct it")
        before = firsts[sentence - 1] - 1  # CoNLL-U counts sentences and words from 1
        return parse.starts[before + first], parse.end(before + last)

    links = [
        (span(token.place, *map(int, found[:3])), span(token.place, *map(int, found[3:])))
        for sentence in sentences
        for token in sentence
        for found in _SET_RELATION.findall(token.fields[9])
    ]
    return Text(title, "".join(pieces), parse, links)


def _heads(sentence: list[_Token]) -> list[int]:
    """The place of each token's head in the sentence. A root is its own head."""
    heads = []
    for at, token in enumerate(sentence):
        head = token.fields[6]
        if not (head.isdecimal() and len(head) < 10 and int(head) <= len(sentence) and int(head) != at + 1):
            raise UserError(f"{token.place}: the head is {head!r:.20}; give a parsed file, or the plain text")
        heads.append(int(head) - 1 if int(head) else at)
    tops = heads  # each round doubles the steps taken towards the root
    for _ in range(len(heads).bit_length()):
        tops = [tops[top] for top in tops]
    if any(heads[top] != top for top in tops):
        raise UserError(f"{sentence[0].place}: the heads of this sentence form a cycle; correct them")
    return heads


def _tag(upos: str, features: str) -> str:
    """The nearest Penn tag, for files that have universal tags alone."""
    if upos == "PRON" and re.search("Poss=Yes|PronType=(Rel|Int)", features):
        return "PRP$" if "Poss=Yes" in features else "WP"
    return _TAGS.get(upos, upos) + "S" * (upos in ("NOUN", "PROPN") and "Number=Plur" in features)
