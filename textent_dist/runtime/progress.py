"""Messages and progress on standard error: a live bar on a terminal, plain lines elsewhere."""

import logging
import sys
import time
from datetime import timedelta
from typing import Self

log = logging.getLogger("textent")
"""Commands show its INFO messages; programs choose for themselves."""

SECONDS_BETWEEN_LINES = 10.0


def printable(text: str) -> str:
    """A name from a user's file must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


class Progress:
    """Counts work, and shows the rate and the time left. `done` is the work of an earlier run."""

    def __init__(self, label: str, total: int | None, unit: str, done: int = 0) -> None:
        self.label, self.total, self.unit = label, total, unit
        self.done = self._done_before = done
        self._note = ""
        self._began = self._last_line = time.monotonic()
        self._bar = None
        if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
            from rich import console, progress

            text = progress.TextColumn("{task.description}", markup=False)
            self._bar = progress.Progress(
                progress.BarColumn(16), text, console=console.Console(stderr=True), transient=True
            )
            self._task = self._bar.add_task(label, total=total)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._bar:
            self._bar.stop()
        if failure is None:
            log.info(self._line(f"took {time.monotonic() - self._began:.1f} s"))

    def advance(self, amount: int, note: str = "") -> None:
        self.done += amount
        self._note = note
        if self._bar:
            self._bar.update(self._task, completed=self.done, description=self._line(self._time_left()))
        elif time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            log.info(self._line(self._time_left()))

    @property
    def rate(self) -> float:
        return (self.done - self._done_before) / max(time.monotonic() - self._began, 1e-9)

    def _time_left(self) -> str:
        if not self.total or not self.rate:
            return ""
        return f"{timedelta(seconds=round(max(self.total - self.done, 0) / self.rate))} left"

    def _line(self, ending: str) -> str:
        amount = f"{min(self.done / self.total, 1):.0%}" if self.total else f"{self.done:,} {self.unit}"
        parts = [amount, f"{self.rate:,.{0 if self.rate >= 10 else 2}f} {self.unit}/s", self._note, ending]
        return f"{self.label}: {', '.join(filter(None, parts))}"
