"""Inverts a large matrix while other threads go on. SciPy's own wrappers of these two routines hold the GIL."""

from ctypes import CFUNCTYPE, c_void_p
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from release_audit.engine.compiled import Floats, Keys

_LOWER = np.array([b"L"])  # LAPACK reads by columns, so to it that is our upper triangle.
_NOTHING_NEW = 1e-11  # on a diagonal of ones


def pivoted_inverse(matrix: Floats) -> tuple[Floats, Keys]:
    """The rows of a Gram matrix that do not follow from the others, and the inverse of their part of it.

    Only upper triangles are read and written, and the matrix is overwritten.
    """
    assert matrix.flags.c_contiguous
    assert matrix.dtype == np.float64
    size, rank, fault = (np.array([value], np.intc) for value in (len(matrix), 0, 0))
    order, work = np.zeros(len(matrix), np.intc), np.empty(2 * len(matrix))
    _call("dpstrf", _LOWER, size, matrix, size, order, rank, np.array([_NOTHING_NEW]), work, fault)
    _call("dpotri", _LOWER, rank, matrix, size, fault)
    if fault[0]:
        raise np.linalg.LinAlgError
    return matrix[: rank[0], : rank[0]], order[: rank[0]].astype(np.int64) - 1


def _call(name: str, *arrays: Any) -> None:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    CFUNCTYPE(None, *[c_void_p] * len(arrays))(address)(*(array.ctypes.data for array in arrays))
