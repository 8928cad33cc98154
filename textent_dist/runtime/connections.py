"""HTTP connections that are closed when their client stalls. Uvicorn's own wait for ever in mid-request."""

import asyncio
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

PATIENCE_SECONDS = 15
"""How long a client may take to finish its request, to send PROGRESS_BYTES more of it, or to read more of an answer."""
PROGRESS_BYTES = 64 << 10
SHUTDOWN_SECONDS = 3
"""How long the requests in flight may go on after SIGTERM or Ctrl-C."""
MAX_CONNECTIONS = 900
"""Under the usual limit of 1,024 open files."""

_TIMED_OUT = b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class WatchedConnection(H11Protocol):
    """Counts the seconds for which the server has waited on the client. Time spent on the server's side is free."""

    stalled_seconds = 0
    _received = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(1, self._tick)
        if len(self.connections) > MAX_CONNECTIONS:
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._received >= PROGRESS_BYTES:
            self._note_progress()
        super().data_received(data)

    def resume_writing(self) -> None:
        self._note_progress()
        super().resume_writing()

    def on_response_complete(self) -> None:
        self._note_progress()
        super().on_response_complete()

    def shutdown(self) -> None:
        self.loop.call_later(SHUTDOWN_SECONDS, self.transport.abort)
        super().shutdown()

    def waits_on_client(self) -> bool:
        if self.transport.get_write_buffer_size() or self.conn.their_state is h11.IDLE:
            return True
        held_back = self.flow.read_paused or self.conn.they_are_waiting_for_100_continue
        return self.conn.their_state is h11.SEND_BODY and not held_back

    def _note_progress(self) -> None:
        self.stalled_seconds = self._received = 0

    def _tick(self) -> None:
        self.stalled_seconds = self.stalled_seconds + 1 if self.waits_on_client() else 0
        if self.stalled_seconds < PATIENCE_SECONDS:
            self._timer = self.loop.call_later(1, self._tick)
            return
        if self.conn.our_state is h11.SEND_RESPONSE:
            self.transport.write(_TIMED_OUT)
        self.transport.abort()  # `close` would wait for the client to read

    def _make_room(self) -> None:
        """Close the connection that has stalled longest, so that idle ones cannot shut others out. Or else this one."""
        others: list[Any] = list(self.connections - {self})
        waiting = [other for other in others if other.waits_on_client()]
        victim = max(waiting, key=lambda other: other.stalled_seconds, default=self)
        self.connections.discard(victim)
        victim.transport.abort()
