"""SIGTERM and Ctrl-C, put off until the run can save."""

import signal
import threading
from typing import Any, Self


class StopRequests:
    """A second Ctrl-C is not put off. A second SIGTERM is, since launchers pass on what the ranks have had already."""

    def __init__(self) -> None:
        self.received = 0
        """The first signal's number."""
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: object) -> None:
        self.received = self.received or number
        if number == signal.SIGINT:
            signal.signal(number, signal.default_int_handler)


def stop_for(number: int) -> BaseException:
    """The exception that ends the process as the signal `number` would have."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
