"""Ways to fill a loan that leave no view of it behind."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from . import _native
from ._errors import NotFilledError
from ._native import Loan

if TYPE_CHECKING:
    from typing_extensions import Buffer

T = TypeVar("T")


def filled(target: T, fill: Callable[[T], object]) -> int | None:
    """Have `fill` write to a view of a loan, and return the number of bytes that it reports, if any.

    A loan starts with an earlier message's bytes, so raise if the result shows that they are still there.
    """
    result = fill(target)
    if result is None or type(result) is int:
        return result
    parts = result if isinstance(result, tuple) and result else (result,)
    numpy = sys.modules.get("numpy")  # a program that has not imported it has none of its values
    if parts[0] is False or (numpy and parts[0] is numpy.False_):
        raise NotFilledError("the callback returned False, so nothing was published")
    is_array = numpy and isinstance(parts[-1], numpy.ndarray) and isinstance(target, memoryview | numpy.ndarray)
    if isinstance(result, bytes | bytearray | str) or (numpy and is_array and _is_elsewhere(parts[-1], target)):
        raise NotFilledError(
            "the callback returned data of its own, so nothing was published; it must write into its argument, "
            "which needs the shape and type that it produces"
        )
    is_count = parts[0] is not True and isinstance(parts[0], numbers.Integral)
    return int(parts[0]) if is_count else None


def _is_elsewhere(array: object, target: object) -> bool:
    import numpy as np

    return np.size(np.asarray(array)) > 0 and not np.may_share_memory(np.asarray(array), np.asarray(target))


def as_loan(payload: Buffer, borrow: Callable[[int], Loan]) -> Loan:
    """Return the payload if it is a loan, or else a copy of it in one."""
    return payload if isinstance(payload, Loan) else _native.copy_to_loan(payload, borrow)
