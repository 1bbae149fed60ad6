import sys
from importlib import import_module

import pytest
from numba.core.caching import _CacheLocator

from release_audit.engine import caching

SOURCES = {
    "__init__": "",
    "far": "SIZE = 1",
    "near": "from . import far\nSIZE = far.SIZE",
    "unrelated": "",
    "kernels": """from release_audit.engine.compiled import kernel
from tiny.near import SIZE
@kernel
def size():
    return SIZE
""",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Edits a small package and loads it afresh. Returns its kernel's answer, and whether that came from the cache."""
    (tmp_path / "tiny").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(**edits):
        for name, source in edits.items():
            (tmp_path / "tiny" / f"{name}.py").write_text(source)
        caching._stamp.cache_clear()
        caching._read.cache_clear()
        try:
            size = import_module("tiny.kernels").size
            return size(), bool(size.stats.cache_hits)
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "tiny"]:
                del sys.modules[name]

    return run


def test_a_kernel_is_compiled_again_when_anything_that_it_sees_changes_and_only_then(run):
    assert run(**SOURCES) == (1, False)
    assert run(unrelated="SIZE = 3") == (1, True)
    assert run(far="SIZE = 2") == (2, False)


def test_with_nowhere_to_write_it_runs_without_a_cache(run, monkeypatch):
    def refuse(_locator):
        raise PermissionError

    monkeypatch.setattr(_CacheLocator, "ensure_cache_path", refuse)
    assert [run(**SOURCES), run()] == [(1, False)] * 2
