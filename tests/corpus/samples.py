"""Small corpora for the tests, and short ways to read and prepare them."""

import json
from xml.sax.saxutils import escape, quoteattr

import numpy as np

from textent_dist.corpus.block import join_blocks
from textent_dist.corpus.prepare import prepare
from textent_dist.corpus.readers import ReadOptions, read_documents
from textent_dist.training.config import load_config

AWKWARD = ["C++", "AC/DC", "100%", "AT&T", "Star Wars: Episode IV", "NaN", "null", "1984", "C#", "C", "max_size"]
NAMESPACES = {0: "", 1: "Talk", 6: "File", 12: "Help", 14: "Category"}


def article(title, text="some words", *targets, **fields):
    """A native record whose links are anchored at the end of the text."""
    links = []
    for target in targets:
        links.append({"start": len(text) + 1, "end": len(text) + 5, "target": target})
        text += " link"
    return {"title": title, "text": text, "links": links, **fields}


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def page(title, text, id=None, ns=0, redirect=None):
    mark = f"<redirect title={quoteattr(redirect)} />" if redirect else ""
    head = f"<title>{escape(title)}</title><ns>{ns}</ns>{f'<id>{id}</id>' if id else ''}{mark}"
    return f"<page>{head}\n<revision><text>{escape(text)}</text></revision></page>\n"


def dump(pages, namespaces=NAMESPACES, case="first-letter", version="0.11"):
    listed = "".join(f'<namespace key="{key}">{name}</namespace>' for key, name in namespaces.items())
    return (
        f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-{version}/" version="{version}">\n<siteinfo>'
        f"<base>https://example.org/wiki/Main_Page</base><case>{case}</case><namespaces>{listed}</namespaces>"
        f"</siteinfo>\n{''.join(pages)}</mediawiki>\n"
    )


def random_text(seed, words):
    return " ".join(f"w{number}" for number in np.random.default_rng(seed).integers(0, 5000, words))


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def read(*paths, **options):
    return {document.title: document for document in read_documents(paths, ReadOptions(**options))}


def anchors(document):
    return [(document.text[start:end], target) for start, end, target in document.links]


def prepared(path, out=None, settings=None, **arguments):
    config = load_config("default", {f"corpus.{key}": value for key, value in (settings or {}).items()})
    return prepare([path], out or path.with_name("data"), config.corpus, overwrite=True, **arguments)


def whole(data):
    return join_blocks([data.read_block(number) for number in range(len(data.blocks))])


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
