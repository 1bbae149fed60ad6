"""Keeps compiled kernels between runs, for as long as all the code that they can see is unchanged.

Numba looks at a kernel's own file alone, though helpers and constants from other files are compiled into it.
"""

import ast
import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.runtime.nrt import rtsys

_DEFINITION = re.compile(rb"\n\n\n(?=def |class |@)")  # Imports come before the first, and the rest is slow to parse.


class _KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        stamp = _stamp(function.__module__, Path(function.__code__.co_filename))
        # The stamp is in the name too: numba unpickles an index, with the classes that it names, before it looks.
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}-{stamp[:12]}", stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import all that it takes to compile. A kernel that is compiled needs only its runtime."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk costs only the next run's time.
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


def cache_for(function: Callable[..., Any]) -> FunctionCache | NullCache:
    try:
        return _KernelCache(function)
    except (RuntimeError, OSError):  # There is nowhere to write.
        return NullCache()


@cache
def _stamp(module: str, file: Path) -> str:
    """A digest of a module, and of those in its package that it imports, however indirectly."""
    root, package = file.parents[module.count(".") + (file.stem == "__init__")], module.partition(".")[0]
    digests, waiting = {module: _read(module, file)[0]}, list(_read(module, file)[1])
    while waiting:
        if (name := waiting.pop()) in digests or name.partition(".")[0] != package:
            continue
        stem = root.joinpath(*name.split("."))
        for path in filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))):
            digests[name], imported = _read(name, path)
            waiting += imported
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()


@cache
def _read(module: str, file: Path) -> tuple[str, list[str]]:
    source, package = file.read_bytes(), module if file.stem == "__init__" else module.rpartition(".")[0]
    return hashlib.sha256(source).hexdigest(), list(_imports(ast.parse(_DEFINITION.split(source, 1)[0]), package))


def _imports(node: ast.AST, package: str) -> Iterator[str]:
    """What may be modules among the names that a module imports as it loads."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield (source := resolve_name("." * node.level + (node.module or ""), package))
        yield from (f"{source}.{alias.name}" for alias in node.names)
    elif not isinstance(node, ast.FunctionDef | ast.expr) and not _is_for_types(node):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child, package)


def _is_for_types(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING" and not node.orelse
