"""The rendezvous, where ranks find each other. Torch's own would listen on every network interface."""

import os
import socket
from datetime import timedelta

import psutil
import torch.distributed

from textent_dist.runtime.errors import UserError
from textent_dist.training.distributed.placement import LOOPBACK, Placement

MIN_SECONDS = 120
"""Ranks may start far apart, however short the run's own timeout."""


def meet(place: Placement, seconds: float) -> torch.distributed.Store:
    """Wait for all ranks, and choose the network interface that they will use."""
    try:
        store = _open_store(place, timedelta(seconds=max(seconds, MIN_SECONDS)))
        if store.add(f"arrived/{place.rank}", 1) > 1:
            raise _port_taken(place)
        store.wait([f"arrived/{rank}" for rank in range(place.world)])
        if place.one_host:
            os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = _interface_towards(LOOPBACK)
        else:
            # A host's own name often means loopback to itself, so the last rank says where it found the first.
            if place.rank == place.world - 1:
                store.set("address", socket.gethostbyname(place.address))
            os.environ.setdefault("GLOO_SOCKET_IFNAME", _interface_towards(store.get("address").decode()))
    except torch.distributed.DistError as error:
        raise UserError(
            f"the {place.world} ranks did not all meet at {place.address}:{place.port} ({str(error).splitlines()[0]}); "
            "check that all were started, and that each host can reach that port"
        ) from None
    return store


def _open_store(place: Placement, timeout: timedelta) -> torch.distributed.Store:
    if place.world == 1:
        return torch.distributed.HashStore()
    listener, torchrun_serves = None, os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
    if place.rank == 0 and not torchrun_serves:
        try:
            listener = socket.create_server((LOOPBACK if place.one_host else "", place.port), backlog=4096).detach()
        except OSError:
            raise _port_taken(place) from None
    store = torch.distributed.TCPStore(
        os.environ["MASTER_ADDR"] if torchrun_serves else place.address,
        place.port,
        is_master=listener is not None,
        timeout=timeout,
        master_listen_fd=listener,
    )
    return torch.distributed.PrefixStore(f"textent/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)


def _port_taken(place: Placement) -> UserError:
    return UserError(
        f"port {place.port} is in use, perhaps by another run; choose another with --master_port, or for srun with "
        "MASTER_PORT"
    )


def _interface_towards(address: str) -> str:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((address, 9))  # looks the route up, and sends nothing
        own = probe.getsockname()[0]
    return next(name for name, entries in psutil.net_if_addrs().items() if own in [entry.address for entry in entries])
