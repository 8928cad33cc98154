"""Small wikis, written as wikitext."""

import json
import re
import tempfile
from pathlib import Path

from textent_dist.corpus.document import Document, Link
from textent_dist.linking import Linker, build_linker
from textent_dist.runtime.parallel import Workers

_LINK = re.compile(r"\[\[([^|\]]+)(?:\|([^\]]+))?\]\]")


def page(title, wikitext="", **fields):
    text, links, done = "", [], 0
    for link in _LINK.finditer(wikitext):
        text += wikitext[done : link.start()]
        anchor = link[2] or link[1]
        links.append(Link(len(text), len(text) + len(anchor), link[1]))
        text, done = text + anchor, link.end()
    return Document(title, text + wikitext[done:], links, **fields)


def write(path, documents):
    path.write_text("".join(json.dumps(document.to_json()) + "\n" for document in documents))
    return path


def linker_of(documents, **options):
    """A linker whose files are gone, as `link_adder`'s are."""
    with tempfile.TemporaryDirectory() as folder:
        corpus = write(Path(folder, "wiki.jsonl"), documents)
        return Linker(build_linker([corpus], Path(folder, "linker"), workers=Workers(1), **options).index)


def found(linker, text, min_rho=None):
    """(mention, title) pairs, after checking that the offsets index `text`."""
    annotations = linker.annotate(text, min_rho)
    assert [text[a.start : a.end] for a in annotations] == [a.mention for a in annotations]
    return [(a.mention, a.title) for a in annotations]


PLANET, ELEMENT = "Mercury (planet)", "Mercury (element)"
SCIENCE = [
    page(PLANET, "The planet nearest the [[Sun]], inside [[Venus]].", id="11", url="https://wiki.test/Mercury"),
    page(ELEMENT, "A liquid metal, unlike [[Zinc]] and [[Cadmium]].", id="12", aliases=["quicksilver"]),
    page("Sun", f"The star of [[{PLANET}|Mercury]], [[Venus]] and [[Mars]].", id="13"),
    page("Venus", f"A planet of the [[Sun]], past [[{PLANET}|Mercury]] and before [[Mars]].", id="14"),
    page("Mars", f"A planet of the [[Sun]], larger than [[{PLANET}|Mercury]], smaller than [[Venus]].", id="15"),
    page("Orbit", f"The path of [[{PLANET}|Mercury]], [[Venus]] or [[Mars]] around the [[Sol|Sun]]."),
    page("Zinc", f"A metal above [[Cadmium]] and [[{ELEMENT}|Mercury]].", id="16"),
    page("Cadmium", f"A metal between [[Zinc]] and [[{ELEMENT}|Mercury]].", id="17"),
    page("Group 12", f"The metals [[Zinc]], [[Cadmium]], [[{ELEMENT}|Mercury]] and [[Copernicium]]."),
    page("Sol", redirect="Sun"),
    page("Mercury", f"See [[{PLANET}]], [[{ELEMENT}]] or [[Hermes]].", disambiguation=True),
    *(page(f"Filler {number}", "Nothing of note is in the text here.") for number in range(20)),
]
