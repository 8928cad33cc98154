"""Triples from Turtle, N-Triples and N-Quads. Lenient, since DBpedia's files hold IRIs that strict parsers refuse."""

import re
from collections.abc import Iterator

from textent_dist.corpus.characters import join_surrogates
from textent_dist.corpus.readers.parts import Chunk
from textent_dist.runtime.errors import UserError

_TOKEN = re.compile(
    r"""[^\S\n]*+( <[^>\n]*+>(?:[^\s;,.<][^>\n]*+>)*+
    | (?:\"\"\"(?:[^"\\]++|\\.|"(?!""))*+\"\"\" | "(?:[^"\\\n]++|\\.)*+") (?:\^\^<[^>\n]*+>|\^\^[\w:]++|@[\w-]++)?
    | [\n.;,] | \#[^\n]*+ | ["<][^\n]*+ | [^\s;,]*[^\s;,.] | \Z )""",
    re.X,
)
_PREFIX = re.compile(r"^[ \t]*+@?prefix[ \t]+(\S*):[ \t]*<([^>\n]*)>", re.I | re.M)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}


def read_prefixes(data: bytes) -> dict[str, str]:
    return dict(_PREFIX.findall(data.decode(errors="replace")))


def read_triples(chunk: Chunk) -> Iterator[tuple[int, list[str]]]:
    """Each statement's line and its terms as written: three or four, and any other number if it is malformed."""
    line, kept = chunk.first_line, 0
    terms: list[str] = []
    for token in _TOKEN.findall(chunk.text()):
        if token == "\n":
            # A whole statement that lacks its full stop, or a directive, must not take the next line with it.
            if terms and (
                terms[0].lower() in ("prefix", "base") or (terms[-1][0] in '"<' and terms[-1].endswith((" .", " .\r")))
            ):
                if terms[0][0] not in "pPbB":
                    yield line, terms[:1]
                terms, kept = [], 0
            line += 1
        elif not token:
            break
        elif token in ".;,":
            if len(terms) > kept and terms[0][0] != "@":
                yield line, terms
            kept = ".;,".index(token)
            terms = terms[:kept]
        elif token[0] != "#":
            terms.append(token)
            line += token.count("\n") if token[0] == '"' else 0
    if terms and chunk.last:
        raise UserError(f"{chunk.path} is cut short at line {line}, within a statement; download or copy it again")
    if len(terms) > kept:
        yield line, terms[:1]


def value_of(term: str, prefixes: dict[str, str]) -> str:
    """An IRI or a literal, without its delimiters and escapes."""
    if term[0] == "<":
        value = term[1:-1]
    elif term[0] == '"':
        quotes = 3 if term.startswith('"""') else 1
        value = term[quotes : term.rindex('"') + 1 - quotes]
    else:
        prefix, _, name = term.partition(":")
        value = prefixes[prefix] + name if prefix in prefixes else term
    if "\\" not in value:
        return value
    return join_surrogates(_ESCAPE.sub(lambda escape: _unescaped(escape[1]), value))


def _unescaped(escape: str) -> str:
    return chr(int(escape[1:], 16)) if len(escape) > 1 else _ESCAPED.get(escape, escape)
