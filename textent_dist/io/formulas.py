"""The apostrophe that keeps a spreadsheet from running a cell as a formula: added on writing, removed on reading."""

import re

# A negative number is no formula. A cell that looks guarded already gets a further apostrophe, so that it reads back.
_FORMULA = re.compile(r"'*+(?!-[\d.]*+\Z)(?:[\t\r]|\s*+[=+\-@])")


def guarded(cell: str) -> str:
    return cell if cell[:1].isalnum() or not _FORMULA.match(cell) else f"'{cell}"


def unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell
