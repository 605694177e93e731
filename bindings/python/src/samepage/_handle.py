"""Ownership of the C API's long-lived handles."""

import contextlib
import weakref
from collections.abc import Callable
from typing import NoReturn, Self

from ._errors import ClosedError, ForkedError


def _close_quietly(close: Callable[[int], None], handle: int) -> None:
    # What a forked child inherited is its parent's to close.
    with contextlib.suppress(ClosedError, ForkedError):
        close(handle)


class Handle:
    """Something that closes on `close`, on leaving `with`, when collected, or at exit."""

    def __init__(self, handle: int, close: Callable[[int], None], owner: object = None) -> None:
        self._id = handle
        self._owner = owner  # keeps the owner from being collected, and so closed, before this is
        self._finalize = weakref.finalize(self, _close_quietly, close, handle)

    def close(self) -> None:
        """Close it, and end any wait on it. Samples, loans and their views stay valid."""
        self._finalize()

    def __reduce__(self) -> NoReturn:
        # In another process the handle would be stale, or would stand for something else.
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled; each process opens its own Session")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
