"""The scores that each task shows, and their layout in a terminal."""

from collections.abc import Mapping

from textent_dist.runtime.progress import printable

SCORES = {
    "typing": {"p_at_1": "P@1", "bep": "BEP", "accuracy": "Accuracy", "micro_f1": "Micro F1", "macro_f1": "Macro F1"},
    "retrieval": {"recall_at_1": "Recall@1", "recall_at_10": "Recall@10", "mrr": "MRR"},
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
