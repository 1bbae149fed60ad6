"""Runs a search's shards on an existing dask.distributed cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from threading import Event
from time import monotonic
from typing import Any

from release_audit.attacks.engine.shards import Findings, Pool, Search, Shard, run_shard
from release_audit.errors import PolicyError, UnfinishedError

_PATIENCE_SECONDS = 20


@contextmanager
def cluster_pool(address: str) -> Iterator[Callable[[Search], AbstractContextManager[Pool]]]:
    """Connect to a scheduler. Workers need this version of release-audit, and see numbered visits only."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise PolicyError("[compute] dask_scheduler needs release-audit installed with its dask extra.") from None

    @contextmanager
    def pool(search: Search) -> Iterator[Pool]:
        abandoned = Event()

        def run(shard: Shard) -> Findings:
            future, alone_since = client.submit(run_shard, shared, shard, pure=False), monotonic()
            while not abandoned.is_set() and monotonic() - alone_since < _PATIENCE_SECONDS:
                try:
                    found: Findings = future.result(timeout=1)
                    return found
                except TimeoutError:
                    alone_since = monotonic() if client.nthreads() else alone_since
            raise CancelledError

        def submit(shard: Shard) -> Future[Findings]:
            return waiters.submit(run, shard)

        client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
        # Every worker gets its own copy, so the shards of one that dies can run on any other.
        shared: Any = client.scatter([search], broadcast=True, hash=False)[0]
        width = sum(client.nthreads().values())
        with ThreadPoolExecutor(width) as waiters:
            try:
                yield Pool(width, submit)
            finally:
                abandoned.set()

    try:
        with Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False) as client:
            yield pool
    except (OSError, CancelledError, KilledWorker) as error:
        raise UnfinishedError(
            f"The cluster at {address} cannot be reached, or has no workers left ({type(error).__name__})."
        ) from None
