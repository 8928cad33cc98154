"""The README.md of a model folder, in the form that the Hugging Face Hub shows as a model card."""

import json
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

CARD = """\
---
library_name: textent-dist
pipeline_tag: feature-extraction
tags:
- textent
- entity-embeddings
---

# TextEnt-{variant}: {targets} entities in {dim} dimensions

Texts and the entities of one knowledge base in one vector space, trained with textent-dist. The method is TextEnt
(Yamada, Shindo and Takefuji, "Representation Learning of Entities and Documents from Knowledge Base Descriptions",
COLING 2018).

```python
from textent_dist import TextEnt

model = TextEnt.load("FOLDER or OWNER/NAME")
model.search("a description or a name", k=10)
model.encode(["any text"])
```

| | |
|---|---|
| Entities | {targets} |
| Words | {words} |
| Contextual entities | {contexts} |
| Fingerprint | `{fingerprint}`: encodings are comparable between models that share it |

## Limits

A text is a bag of {limits}: word order and negation are lost,
and words that the corpus lacks are ignored. The vectors reflect that corpus, its biases included, and its licence may
apply to them.

## Training

```json
{summary}
```

## Config

```json
{config}
```
"""


_FIGURES = {
    "variant": r"# TextEnt-(\w+):",
    "targets": r"(?m)^\| *Entities *\| *(\d[\d,]*)|(\d[\d,]*) entities in \d+ dimensions",
    "dim": r"\d entities in (\d+) dimensions",
    "words": r"(?m)^\| *Words *\| *(\d[\d,]*)",
    "contexts": r"(?m)^\| *Contextual entities *\| *(\d[\d,]*)",
    "fingerprint": r"(?m)^\| *Fingerprint *\| *`?([0-9a-f]{16})",
    "limits": r"bag\s+of\s+(its\s+(?:first\s+[\d,]+\s+)?known\s+words\s+and\s+(?:[\d,]+\s+)?entities)",
}
"""Where each fact stands in a card, however the text around it was edited. The last group that matches is the fact."""
_JSON_BLOCK = re.compile(r"(?ms)^```json\r?\n(\{.*?\})\r?\n```")
_BLOCK_KEYS = {"config": {"corpus", "model"}, "summary": {"steps", "documents", "examples"}}
"""Keys by which the generated blocks are told from the user's own."""


def model_card(header: Mapping[str, Any]) -> str:
    return CARD.format_map(_facts(header))


def refreshed_card(card: str, header: Mapping[str, Any]) -> str:
    """An earlier model's card, with this model's figures, fingerprint, summary and config. All other text stays."""
    facts = _facts(header)
    line_end = "\r\n" if "\r\n" in card else "\n"

    def block(match: re.Match[str]) -> str:
        name = _block_name(match[1])
        return _with_group(match, facts[name].replace("\n", line_end)) if name else match[0]

    card = _JSON_BLOCK.sub(block, card)
    for name, pattern in _FIGURES.items():
        card = re.sub(pattern, partial(_with_group, text=facts[name]), card)
    return card


def _facts(header: Mapping[str, Any]) -> dict[str, str]:
    model, corpus = header["config"]["model"], header["config"]["corpus"]
    facts = {"variant": model["variant"], "dim": str(model["dim"]), "fingerprint": header["fingerprint"]}
    facts |= {name: f"{count:,}" for name, count in header["counts"].items()}
    facts["limits"] = "its known words and entities"
    if corpus.get("truncate", True):
        facts["limits"] = f"its first {corpus['max_words']:,} known words and {corpus['max_entities']:,} entities"
    return facts | {name: json.dumps(header[name], indent=1, ensure_ascii=False) for name in _BLOCK_KEYS}


def _block_name(text: str) -> str | None:
    return next((name for name, keys in _BLOCK_KEYS.items() if all(f'"{key}":' in text for key in keys)), None)


def _with_group(match: re.Match[str], text: str) -> str:
    """The matched text, with `text` in the place of its last group."""
    start, end = match.span(match.lastindex or 0)
    return match.string[match.start() : start] + text + match.string[end : match.end()]
