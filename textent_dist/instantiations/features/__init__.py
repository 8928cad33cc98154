"""Every source of features, with its group and the resources that it needs."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from textent_dist.instantiations.candidates import Pairs
from textent_dist.instantiations.encoder.passages import find_passages
from textent_dist.instantiations.features import comparison, extended, external, paper
from textent_dist.instantiations.features.block import Block
from textent_dist.instantiations.features.table import Table
from textent_dist.instantiations.resources import REMEDIES, Resources
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log


class Source(NamedTuple):
    group: str
    compute: Callable[..., Block]
    """Takes the pairs and, if it needs any, the resources."""
    needs: tuple[str, ...] = ()


SOURCES = {
    "unigrams": Source("surface", paper.unigrams),
    "surface": Source("surface", paper.surface),
    "salience": Source("salience", paper.salience),
    "syntactic": Source("syntactic", paper.syntactic),
    "contextual": Source("contextual", paper.contextual),
    "connectives": Source("contextual", paper.connectives),
    "levin": Source("contextual", external.levin, ("verb_classes",)),
    "connective_table": Source("contextual", external.connective_table, ("connectives",)),
    "knowledge": Source("knowledge", paper.knowledge),
    "pmi": Source("knowledge", external.pmi, ("knowledge",)),
    "types": Source("knowledge", external.types, ("knowledge", "linker")),
    "textent": Source("textent", external.textent, ("textent",)),
    "textent_entities": Source("textent", external.textent_entities, ("textent", "linker")),
    "extended": Source("extended", extended.extended),
    "comparison": Source("extended", comparison.comparison),
}


def _lacking(source: str, resources: Resources) -> list[str]:
    return [need for need in SOURCES[source].needs if getattr(resources, need) is None]


def available_sources(resources: Resources) -> list[str]:
    """Those whose resources are given. The rest are named, each resource with the way to get it."""
    for need, remedy in REMEDIES.items():
        if lost := [source for source in SOURCES if need in _lacking(source, resources)]:
            log.warning(f"Features left out ({', '.join(lost)}): they need {remedy}")
    if resources.linker and not (resources.knowledge or resources.textent):
        raise UserError(f"--linker serves only beside {REMEDIES['knowledge']} or {REMEDIES['textent']}")
    return [source for source in SOURCES if not _lacking(source, resources)]


def require_sources(sources: Iterable[str], resources: Resources) -> None:
    needs: dict[str, None] = {}
    for source in sources:
        if source not in SOURCES:
            raise UserError(f"this detector uses the features {source!r}, which are unknown; upgrade textent-dist")
        needs |= dict.fromkeys(_lacking(source, resources))
    if needs:
        remedies = "; ".join(REMEDIES[need] for need in needs)
        raise UserError(f"this detector was trained with resources that it still needs: {remedies}")


def unused_resources(sources: Iterable[str], resources: Resources) -> list[str]:
    needed = {"encoder", *(need for source in sources for need in SOURCES[source].needs)}
    return [name for name in REMEDIES if getattr(resources, name) and name not in needed]


def extract(pairs: Pairs, sources: Iterable[str], resources: Resources) -> Table:
    blocks = {}
    for name in sources:
        source = SOURCES[name]
        blocks[name] = source.compute(pairs, resources) if source.needs else source.compute(pairs)
    passages = find_passages(pairs, resources.loaded_encoder.tokenizer) if resources.encoder else ()
    return Table.of(pairs, blocks, list(passages))
