"""Settings for a process that is ours alone, so that it starts and ends sooner."""

import atexit
import gc
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.abc import MetaPathFinder

# pandera, DuckDB and PyArrow import these wherever they happen to be installed, and no command has a use for them.
_UNUSED = ("pandas", "hypothesis")


class _WithoutUnused(MetaPathFinder):
    def find_spec(self, fullname: str, path: Sequence[str] | None, target: object = None) -> None:
        if fullname in _UNUSED:
            raise ModuleNotFoundError(f"No module named {fullname!r}", name=fullname)


@contextmanager
def lean_process() -> Iterator[None]:
    # Dagster's imports make a million objects that live to the end, and would be looked through again and again.
    gc.set_threshold(2_000_000)
    sys.meta_path.insert(0, _WithoutUnused())
    try:
        yield
    except SystemExit as end:
        if isinstance(end.code, int):
            _leave(end.code)
        raise


def _leave(status: int) -> None:
    """Exit in good order, but without taking every module and table apart. Returns if that cannot be done."""
    if any(not thread.daemon for thread in threading.enumerate() if thread is not threading.main_thread()):
        return
    with suppress(OSError, ValueError):  # The usual way out knows what to say of a closed pipe.
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
