"""Serving a web app, on loopback unless told, and only to requests that are meant for it."""

import ipaddress
import socket
from typing import Any

from textent_dist.runtime.errors import UserError, import_extra
from textent_dist.runtime.progress import log

MAX_BODY_BYTES = 16 << 20
_POLICY = b"default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
]


def serve_app(app: Any, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Serve an ASGI app until Ctrl-C. Port 0 takes a free one. The first message ends with the address."""
    uvicorn = import_extra("uvicorn", "serve")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UserError(f"cannot listen on {host} port {port} ({error}); choose another --host or --port") from None
    # Connections inherit this. asyncio sets it only on sockets of its own, and small answers would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, port = listener.getsockname()[:2]
    log.info(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}/")
    if not _is_loopback(address):
        log.warning("Anyone who can reach this address can use the service: it has no log-in.")
    config = uvicorn.Config(Guard(app, _is_loopback(address)), log_level="warning", ws="none")
    uvicorn.Server(config).run([listener])


class Guard:
    """Other web pages open in a browser can reach a local server too: by a request from their own origin, or by a
    name of theirs that resolves to this machine. Both are refused, as is a body of unbounded size."""

    def __init__(self, app: Any, loopback: bool) -> None:
        self.app, self.loopback = app, loopback

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        from starlette.exceptions import HTTPException
        from starlette.responses import JSONResponse

        received = 0

        async def receive_within_limit() -> dict[str, Any]:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY_BYTES:
                raise HTTPException(413, f"the request is over {MAX_BODY_BYTES:,} bytes; send it in parts")
            return message

        async def send_with_headers(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        refusal = scope["type"] == "http" and self._refusal(dict(scope["headers"]))
        app = JSONResponse({"detail": refusal}, 403) if refusal else self.app
        await app(scope, receive_within_limit, send_with_headers)

    def _refusal(self, headers: dict[bytes, bytes]) -> str | None:
        host, origin = (headers.get(name, b"").decode("latin-1").lower() for name in (b"host", b"origin"))
        if self.loopback and not _is_loopback(host.rpartition(":")[0].strip("[]") or host):
            return f"this server answers only as localhost, not as {host!r}; start it with --host to serve others"
        if origin and origin.partition("://")[2] != host:
            return f"requests from pages of {origin!r} are refused"
        return None


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
