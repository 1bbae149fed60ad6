"""How kernels are compiled, and the array types that they share.

Kernels are serial and release the GIL; `shards` spreads them over threads. Numba's own
`parallel=True` is avoided because it dies under fork or under threads, by threading layer.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import event
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic
from numpy.typing import NDArray

from release_audit.engine.caching import cache_for

# Indexes are unsigned, which spares every array access the test for a negative index.
Ids = NDArray[np.uint32]
Keys = NDArray[np.int64]
Words = NDArray[np.uint64]
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]

AHEAD = 8  # how many turns before its use a loop prefetches a value

F = TypeVar("F", bound=Callable[..., Any])


class _Announcer(event.Listener):
    """Tells whoever shows progress why a first run is slow. Kernels loaded from the cache raise no event."""

    def on_start(self, _event: Any) -> None:
        logging.getLogger("release_audit.steps").info("compiling, on the first run only")

    def on_end(self, _event: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def kernel(function: F) -> F:
    """Compile a function that Python calls."""
    compiled: Any = numba.njit(nogil=True)(function)
    compiled._cache = cache_for(function)
    return cast(F, compiled)


def step(function: F) -> F:
    """Compile a kernel's helper. It may not allocate, and so pays for no reference counting."""
    # A real call would copy every array of its named tuples, which costs more than most steps do.
    options: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(forceinline=True, **options)(function))


def inline(function: F) -> F:
    """As `step`, for a helper that returns a view of an array, which a step may not."""
    return cast(F, numba.njit(inline="always")(function))


def _lower_prefetch(_typing_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.gep(data, [context.cast(builder, args[1], index, numba.intp)])
        address = builder.bitcast(address, ir.IntType(8).as_pointer())
        flags = [context.get_constant(numba.int32, flag) for flag in (0, 3, 1)]  # read, keep close, data
        call = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        builder.call(get_or_insert_function(builder.module, call, "llvm.prefetch.p0"), [address, *flags])

    return numba.void(array, index), emit


def _lower_popcount(_typing_context: Any, _word: Any) -> Any:
    return numba.int64(numba.uint64), lambda _context, builder, _signature, args: builder.ctpop(args[0])


popcount = cast(Callable[[np.uint64], int], intrinsic(_lower_popcount))
prefetch = cast(Callable[[NDArray[Any], Any], None], intrinsic(_lower_prefetch))
# In a kernel, int() leaves an unsigned number unsigned, and mixing the two kinds makes a float.
signed = cast(Callable[[Any], int], np.int64)
