"""What a wiki's `<siteinfo>` says about its titles."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np

from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.readers.wikitext import hidden_prefixes
from textent_dist.corpus.titles import normalise_title
from textent_dist.runtime.errors import UserError, suggestion

_MEDIA, _ARTICLES, _FILE, _CATEGORY = -2, 0, 6, 14
# Every wiki accepts these names. A dump lists neither them nor older local names.
_NAMES = {
    _MEDIA: "media",
    _FILE: "file,image,datei,bild,fichier,archivo,imagen,immagine,bestand,plik,файл,изображение,ファイル,画像,文件",
    _CATEGORY: "category,kategorie,catégorie,categoría,categoria,categorie,kategoria,категория,カテゴリ,分类,分類,분류",
    **{-1: "special", 0: "main", 1: "talk", 2: "user", 3: "user talk", 4: "project,wikipedia,wp", 5: "wikipedia talk"},
    **{8: "mediawiki", 10: "template", 11: "template talk", 12: "help", 100: "portal", 118: "draft", 828: "module"},
}
_CANONICAL = {name: key for key, names in _NAMES.items() for name in names.split(",")}
_OTHER_WIKI = re.compile(
    r"(?i:[bcdmnqsvw]|wikt|wiktionary|wiki(?:books|data|media|news|pedia|quote|source|species|versity|voyage|a)|voy"
    r"|commons|meta|mw|species|foundation|wmf|phab|doi|arxiv|hdl|rfc|simple|https?):|[a-z]{2,3}(?:-[a-z]+)*:\S"
)


@dataclass(frozen=True)
class Site:
    namespaces: dict[str, int]
    """Each namespace's number, by its name in lower case."""
    included: frozenset[int]
    """The namespaces whose pages are read."""
    hidden: np.ndarray
    """For `wikitext.render`: the prefixes of links that show no text."""
    case_sensitive: bool
    url_prefix: str | None
    marks_redirects: bool
    """Before schema 0.5, only its text shows that a page is a redirect."""

    @classmethod
    def from_header(cls, header: str, path: Path, options: ReadOptions) -> Self:
        if "<!ENTITY" in header or "<!DOCTYPE" in header:
            line = header.count("\n", 0, header.find("<!")) + 1
            raise UserError(f"{path}, line {line}: XML entities and DTDs are refused, and no wiki export needs them")
        if "<mediawiki" not in header:
            raise UserError(f"{path} is not a MediaWiki export: it has no <mediawiki> element; check --format")
        found = re.search(r"<siteinfo>.*</siteinfo>", header, re.S)
        try:
            info = ElementTree.fromstring(found[0] if found else "<siteinfo/>")
            local = {(entry.text or "main").lower(): int(entry.attrib["key"]) for entry in info.iter("namespace")}
        except (ElementTree.ParseError, KeyError, ValueError) as error:
            raise UserError(f"{path}: its <siteinfo> is corrupt ({error}); export or download it again") from None
        namespaces = _CANONICAL | local
        base = re.match(r".*title=|.*/", info.findtext("base") or "")
        added = _chosen(options.include, namespaces, path)
        removed = _chosen(options.exclude, namespaces, path)
        without_text = [name for name, key in namespaces.items() if key in (_FILE, _CATEGORY)]
        return cls(
            namespaces=namespaces,
            included=frozenset(({_ARTICLES} | added) - removed),
            hidden=hidden_prefixes(without_text),
            case_sensitive=info.findtext("case") == "case-sensitive",
            url_prefix=base[0] if base else None,
            marks_redirects=not re.search(r'<mediawiki[^>]* version="0\.[1-4]"', header),
        )

    @classmethod
    def unknown(cls) -> Self:
        """For text that comes from a wiki without its `<siteinfo>`."""
        return cls.from_header("<mediawiki>", Path(), ReadOptions())

    def namespace(self, title: str) -> int:
        prefix, colon, _ = title.partition(":")
        return self.namespaces.get(prefix.strip().lower(), 0) if colon else 0

    def entity(self, target: str) -> str | None:
        """The title that a link leads to, unless it is a section of its own page, another wiki or no article."""
        target = target.strip()
        if not target or target[0] == "#":
            return None
        title = normalise_title(target, self.case_sensitive)
        if ":" not in title:
            return title or None
        if namespace := self.namespace(title):
            prefix, _, name = title.partition(":")
            return f"{prefix}:{normalise_title(name, self.case_sensitive)}" if namespace in self.included else None
        return None if _OTHER_WIKI.match(target.removeprefix(":")) else title

    def url(self, title: str) -> str | None:
        return self.url_prefix and self.url_prefix + quote(title.replace(" ", "_"), safe=";@$!*(),/~:")


def _chosen(patterns: tuple[str, ...], namespaces: dict[str, int], path: Path) -> set[int]:
    """The numbers of the namespaces that `--include` or `--exclude` names."""
    chosen = set()
    for pattern in patterns:
        wanted = pattern.replace("_", " ").strip(" :").lower()
        found = {key for name, key in namespaces.items() if fnmatchcase(name, wanted) or wanted == str(key)}
        if not found and not re.search(r"[/.*]", pattern):  # those are paths
            raise UserError(f"{path} has no namespace {pattern}; {suggestion(wanted, namespaces)}")
        chosen |= found
    return chosen
