"""The scores that each task shows, and their layout in a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from textent_dist.runtime.progress import printable

SCORES = {
    "typing": {"p_at_1": "P@1", "bep": "BEP", "accuracy": "Accuracy", "micro_f1": "Micro F1", "macro_f1": "Macro F1"},
    "retrieval": {"ndcg_at_10": "nDCG@10", "recall_at_1": "Recall@1", "recall_at_10": "Recall@10", "mrr": "MRR"},
    "classification": {"accuracy": "Accuracy", "macro_f1": "Macro F1"},
}


def text_table(columns: Mapping[str, str], rows: Mapping[str, Mapping[str, float]]) -> str:
    """Percentages under the headings in `columns`, a line for each name in `rows`."""
    names = list(map(printable, rows))
    width = max(map(len, names))
    lines = [" " * width + "".join(f"{heading:>11}" for heading in columns.values())]
    for name, scores in zip(names, rows.values(), strict=True):
        lines.append(name.ljust(width) + "".join(f"{100 * scores[key]:11.1f}" for key in columns))
    return "\n".join(lines)


def interval_text(gap: Mapping[str, Any]) -> str:
    """An `intervals.Difference` in points, as in `+1.2 (-0.3 to +2.8)`."""
    difference, low, high = (f"{100 * gap[key]:+.1f}" for key in ("difference", "low", "high"))
    return f"{difference} ({low} to {high})"


def comparison_text(columns: Mapping[str, str], comparisons: Sequence[Mapping[str, Any]]) -> str:
    """A paragraph for each pair of models, with a line for each score. Each begins with an empty line."""
    lines = []
    for pair in comparisons:
        lines += ["", printable(f"{pair['first']} minus {pair['second']}, with paired 95% intervals:")]
        lines += [f"  {heading:10} {interval_text(pair['scores'][key])}" for key, heading in columns.items()]
    return "".join(f"\n{line}" for line in lines)
