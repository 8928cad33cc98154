"""ASGI middleware that admits requests: it checks who asks, bounds the bodies in memory, and drops abandoned work."""

import asyncio
import ipaddress
from contextlib import AsyncExitStack

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_PARAMETERS = 1000
BODIES_AT_ONCE = {64 << 10: 32, 1 << 20: 3}
"""How many requests may hold a body of more than so many bytes. Further ones wait, with the rest of theirs unread."""

_POLICY = b"default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
]


class Guard:
    """The app sees a request only when its whole body has come, and is cancelled if the client then goes away."""

    def __init__(self, app: ASGIApp, loopback: bool, max_body_bytes: int) -> None:
        self.app, self.loopback, self.max_body_bytes = app, loopback, max_body_bytes
        self._places = [(size, asyncio.Semaphore(count)) for size, count in BODIES_AT_ONCE.items()]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        async with AsyncExitStack() as places_held:
            try:
                self._check_head(scope)
                body = await self._read_body(receive, places_held)
            except HTTPException as refusal:
                await JSONResponse({"detail": refusal.detail}, refusal.status_code)(scope, receive, send_with_headers)
            except ClientDisconnect:
                pass
            else:
                await self._run_while_wanted(scope, body, receive, send_with_headers)

    def _check_head(self, scope: Scope) -> None:
        """Any page in a browser can reach a local server: from its own origin, or by a name that leads here."""
        headers = dict(scope["headers"])
        host, origin = (headers.get(name, b"").decode("latin-1").lower() for name in (b"host", b"origin"))
        host_name = host.rpartition(":")[0].strip("[]") or host
        if self.loopback and not is_loopback(host_name):
            raise HTTPException(403, f"this server listens on loopback; address it as localhost, not as {host!r:.100}")
        if origin and origin.partition("://")[2] != host:
            raise HTTPException(403, f"requests from pages of {origin!r:.100} are refused")
        check_parameter_count(scope["query_string"])
        self._check_size(int(headers.get(b"content-length", 0)))

    def _check_size(self, size: int) -> None:
        if size > self.max_body_bytes:
            raise HTTPException(413, f"the request is over {self.max_body_bytes:,} bytes; send it in parts")

    async def _read_body(self, receive: Receive, places_held: AsyncExitStack) -> bytes:
        """Places are taken as the bytes come, so a client that only announces a large body keeps nobody waiting."""
        pieces, size, more = [], 0, True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            piece, more = message.get("body", b""), message.get("more_body", False)
            pieces.append(piece)
            size_before, size = size, size + len(piece)
            self._check_size(size)
            for threshold, places in self._places:
                if size_before <= threshold < size:
                    await places_held.enter_async_context(places)
        return b"".join(pieces)

    async def _run_while_wanted(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        # After the body, the only message left says that the client has gone, or that the answer is complete.
        ended = asyncio.ensure_future(receive())
        unread = [{"type": "http.request", "body": body}]
        answered = False

        async def replay() -> Message:
            return unread.pop() if unread else await asyncio.shield(ended)

        async def send_and_note(message: Message) -> None:
            nonlocal answered
            answered = message["type"] == "http.response.body" and not message.get("more_body")
            await send(message)

        work = asyncio.ensure_future(self.app(scope, replay, send_and_note))
        ended.add_done_callback(lambda _: answered or work.cancel())
        try:
            await work
        except asyncio.CancelledError:
            if not ended.done():
                raise
        finally:
            ended.cancel()


def check_parameter_count(encoded: bytes) -> None:
    """Refuse a query or a form of so many parameters that parsing them would hold up other requests."""
    if encoded.count(b"&") >= MAX_PARAMETERS:
        raise HTTPException(400, f"the request has over {MAX_PARAMETERS:,} parameters; write each & in a text as %26")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
