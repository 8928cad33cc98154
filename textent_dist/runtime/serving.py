"""Serving a web app: on loopback unless told otherwise, and within limits that no client can stretch."""

import errno
import gc
import socket
import sys
from typing import Any

from textent_dist.runtime.errors import UserError, import_extra
from textent_dist.runtime.progress import log

LOOPBACK = "127.0.0.1"
MAX_HEADER_BYTES = 160 << 10
"""Room for a query of 10,000 characters, of which each may take 12 bytes in a URL."""
_SWITCH_SECONDS = 0.0002


def serve_app(app: Any, host: str = LOOPBACK, port: int = 8000, *, max_body_bytes: int = 64 << 10) -> None:
    """Serve an ASGI app until Ctrl-C or SIGTERM. Port 0 takes a free one. The first message ends with the address.

    Raise `max_body_bytes` only for an app that reads its bodies with care: parsed JSON can be 25 times its size.
    """
    uvicorn = import_extra("uvicorn", "serve")
    from textent_dist.runtime.connections import WatchedConnection
    from textent_dist.runtime.guard import Guard, is_loopback

    listener = _listen(host, port)
    address, port = listener.getsockname()[:2]
    url_host = f"[{host}]" if ":" in host else host
    log.info(f"Serving on http://{url_host}:{port}/")
    if not is_loopback(address):
        log.warning("Anyone who can reach this address can use the service: it has no log-in.")
    config = uvicorn.Config(
        Guard(app, is_loopback(address), max_body_bytes),
        http=WatchedConnection,
        h11_max_incomplete_event_size=MAX_HEADER_BYTES,
        log_level="warning",
        ws="none",
    )
    # A small request takes the GIL dozens of times, and by default waits 5 ms for it each time beside a busy thread.
    sys.setswitchinterval(_SWITCH_SECONDS)
    # A full collection would stop all threads while it visits every object of the libraries.
    gc.freeze()
    uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        # A command that has no --host always listens on loopback.
        bad_port = host == LOOPBACK or getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES)
        option = "--port" if bad_port else "--host"
        raise UserError(f"cannot listen on {host} port {port} ({error}); choose another {option}") from None
    # Connections inherit this. asyncio sets it only on sockets of its own, and small answers would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
