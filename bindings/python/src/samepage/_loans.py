"""Ways to fill a loan that leave no view of it behind."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from . import _native
from ._errors import NotFilledError
from ._native import Loan

if TYPE_CHECKING:
    from typing_extensions import Buffer

T = TypeVar("T")

_NOT_RUN_YET = (types.CoroutineType, types.GeneratorType, types.AsyncGeneratorType)
_DATA = (bytes, bytearray, str)


def run_fill(target: T, fill: Callable[[T], object]) -> int | None:
    """Have `fill` write to a view of a loan, and return the number of bytes that it reports, if any.

    A loan starts with an earlier message's bytes, so raise if the result shows that they are still there.
    """
    result = fill(target)
    if type(result) is int:
        return result
    if result is None:
        if getattr(fill, "__name__", "") in ("readinto", "readinto1"):
            raise NotFilledError("the file had nothing to read yet, so nothing was published")
        return None
    if isinstance(result, _NOT_RUN_YET):
        if not isinstance(result, types.AsyncGeneratorType):
            result.close()
        raise NotFilledError(
            "the callback is a coroutine or a generator, so nothing was published; fill a loan instead"
        )
    # A result may be a tuple, such as OpenCV's (success, frame) or recvfrom_into's (count, address).
    parts = result if isinstance(result, tuple) and result else (result,)
    numpy = sys.modules.get("numpy")  # a program that has not imported it has none of its values
    if parts[0] is False or (numpy and parts[0] is numpy.False_):
        raise NotFilledError("the callback returned False, so nothing was published")
    is_array = numpy and isinstance(parts[-1], numpy.ndarray) and isinstance(target, (memoryview, numpy.ndarray))
    is_numbers = isinstance(result, list) and result and isinstance(result[0], int)
    if isinstance(result, _DATA) or is_numbers or (is_array and _is_elsewhere(parts[-1], target)):
        raise NotFilledError(
            "the callback returned data of its own, so nothing was published; it must write into its argument, "
            "which needs the shape and type that it produces"
        )
    is_count = type(parts[0]) is int or (numpy and isinstance(parts[0], numpy.integer))
    return int(parts[0]) if is_count else None


def _is_elsewhere(array: object, target: object) -> bool:
    """Report whether an array has elements, and none of them in the target's memory."""
    import numpy as np

    return np.size(np.asarray(array)) > 0 and not np.may_share_memory(np.asarray(array), np.asarray(target))


def as_loan(payload: Buffer, borrow: Callable[[int], Loan]) -> Loan:
    """Return the payload if it is a loan, or else a copy of it in one."""
    return payload if isinstance(payload, Loan) else _native.copy_to_loan(payload, borrow)
