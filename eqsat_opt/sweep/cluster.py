"""The Dask cluster that a sweep runs on."""

import logging
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker

import dask
from distributed import Client, LocalCluster

from eqsat_opt.ir.location import Error

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10
# Ctrl-C reaches every process of the terminal. The sweep alone answers it, by closing the cluster.
_IGNORE_INTERRUPTS = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"


@contextmanager
def connected(scheduler: str | None, workers: int) -> Iterator[Client]:
    """To the scheduler at that address, or else to `workers` processes on this machine."""
    if scheduler is None:
        with local_cluster(workers) as cluster, Client(cluster, set_as_default=False) as client:
            yield client
        return
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Error(f"cannot reach a Dask scheduler at '{scheduler}': {error}") from None
    with client:
        yield client


@contextmanager
def local_cluster(workers: int) -> Iterator[LocalCluster]:
    """Whoever reaches a scheduler can run code on it, so all of it listens on loopback only.

    Dask serves HTTP even without a dashboard, so that gets an address too.
    """
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="eqsat-sweep-"))
        stack.enter_context(dask.config.set({"temporary-directory": folder}))
        with _interrupts_held():
            # The memory is used by a worker's child, which keeps its own limit.
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=0,
                host=_LOOPBACK,
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
                preload=[_IGNORE_INTERRUPTS],
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
        yield cluster


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Dask cannot close a cluster that is half up. The workers inherit the mask, and so start undisturbed."""
    # Starting this process would lift the mask.
    resource_tracker.ensure_running()
    held: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, frame: held.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if held:
        signal.raise_signal(signal.SIGINT)
