"""Values that configure publishers and subscribers."""

import enum
from dataclasses import dataclass


class Locality(enum.IntEnum):
    """Restricts matching by session, not by process."""

    ANYWHERE = 0
    SESSION_LOCAL = 1
    REMOTE = 2


@dataclass(frozen=True)
class Ring:
    """Keeps the newest samples, and never holds up a publisher."""

    capacity: int


@dataclass(frozen=True)
class FIFO:
    """Loses nothing, unless a publisher has waited `block_at_most` seconds. Capacity 0 is a rendezvous."""

    capacity: int
    block_at_most: float | None = None


def c_queue(queue: Ring | FIFO | None) -> tuple[int, int, int]:
    """Return the fields of an sp_queue."""
    match queue:
        case None:
            return 0, 0, 0
        case Ring(capacity):
            return 1, capacity, 0
        case FIFO(capacity, seconds):
            return (2, capacity, 0) if seconds is None else (3, capacity, round(seconds * 1e9))
    raise TypeError(f"a queue is a samepage.Ring or a samepage.FIFO, not {queue!r}")
