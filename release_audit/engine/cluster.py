"""Runs a search's shards on an existing dask.distributed cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from threading import Event, Lock
from time import monotonic
from typing import Any

from release_audit.core.errors import ClusterError, PolicyError
from release_audit.engine.shards import Findings, Pool, Search, Shard, run_shard

_PATIENCE_SECONDS = 20
_ATTEMPTS = 3  # of each shard


@contextmanager
def cluster_pool(address: str) -> Iterator[Callable[[Search], AbstractContextManager[Pool]]]:
    """Connect to a scheduler. Workers need this version of release-audit, and see numbered visits only."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise PolicyError("[compute] dask_scheduler needs release-audit installed with its dask extra.") from None

    @contextmanager
    def pool(search: Search) -> Iterator[Pool]:
        abandoned, sharing = Event(), Lock()
        shared: Any = None

        def share() -> Any:
            """The search, on the workers. Dask drops spare copies, so it can be lost with a single worker."""
            nonlocal shared
            with sharing:
                if shared is None or shared.status != "finished":
                    client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
                    shared = client.scatter([search], broadcast=True, hash=False)[0]
                return shared

        def run(shard: Shard) -> Findings:
            for _ in range(_ATTEMPTS - 1):
                with suppress(OSError, CancelledError):
                    return attempt(shard)
                if abandoned.wait(1):  # The pause lets news of a loss arrive.
                    raise CancelledError
            return attempt(shard)

        def attempt(shard: Shard) -> Findings:
            future, alone_since = client.submit(run_shard, share(), shard, pure=False), monotonic()
            while not abandoned.is_set() and monotonic() - alone_since < _PATIENCE_SECONDS:
                try:
                    found: Findings = future.result(timeout=1)
                    return found
                except TimeoutError:
                    alone_since = monotonic() if client.nthreads() else alone_since
            raise CancelledError

        client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
        width = sum(client.nthreads().values()) or 1
        with ThreadPoolExecutor(width) as waiters:
            try:
                yield Pool(width, lambda shard: waiters.submit(run, shard))
            finally:
                abandoned.set()

    try:
        with Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False) as client:
            yield pool
    except (OSError, CancelledError, KilledWorker) as error:
        raise ClusterError(
            f"The cluster at {address} cannot be reached, or has no workers left ({type(error).__name__})."
        ) from None
