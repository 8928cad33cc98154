"""A suite's results as one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Mapping
from importlib.resources import files
from operator import getitem
from typing import Any

import jinja2

from textent_dist.evaluation.tables import SCORES, interval_text

_PLOTTED = {"typing": "micro_f1", "retrieval": "ndcg_at_10", "classification": "accuracy"}


def render_report(content: Mapping[str, Any]) -> str:
    """`content` is that of a results file, of any version. Version 1 has no nDCG and no comparisons."""
    from textent_dist.evaluation import plots

    def scores_image(kind: str, models: Mapping[str, Any]) -> str:
        key = _PLOTTED[kind] if _PLOTTED[kind] in _columns(kind, models) else "mrr"
        means = {name: cell["mean"][key] for name, cell in models.items()}
        runs = {name: [run[key] for run in cell["runs"]] for name, cell in models.items()}
        return _data_url(plots.score_plot(SCORES[kind][key], means, runs))

    def confusion_image(run: Mapping[str, Any]) -> str:
        return _data_url(plots.confusion_plot(list(run["class_f1"]), run["confusion"]))

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"zip": zip, "item": getitem, "interval": interval_text}
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    functions = {"columns": _columns, "scores_image": scores_image, "confusion_image": confusion_image}
    return template.render({"version": None, "comparisons": {}, "skipped": [], **content, **functions})


def _columns(kind: str, models: Mapping[str, Any]) -> dict[str, str]:
    """The headings of the scores that these results have."""
    first = next(iter(models.values()))
    return {key: heading for key, heading in SCORES[kind].items() if key in first["mean"]}


def _data_url(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
