"""The exceptions, and how the C API's statuses become them."""

import enum


class Error(Exception):
    """The base of samepage's own exceptions."""


class InvalidError(Error, ValueError):
    """A bad argument, or one past a fixed limit. The same call can never succeed."""


class InvalidKeyError(InvalidError):
    """A key or key expression that breaks the grammar, or a key that its publisher cannot publish."""


class TooLargeError(InvalidError):
    """A payload or attachment that could never fit."""


class StaleError(Error, ValueError):
    """A sample that was released, or a loan that was published or discarded."""


class FullError(Error, TimeoutError):
    """A FIFO had no room in time. Nothing was published, so it is safe to send again."""


class PartialError(Error, TimeoutError):
    """A FIFO had no room in time, but other subscribers have the sample."""


class ExhaustedError(Error, TimeoutError):
    """The pool had no room in time."""


class HeldLimitError(Error):
    """The subscriber must release samples, and drop their views, before it receives more."""


class LimitError(Error):
    """A shortage that may pass, such as of descriptors or memory. The same call can be made again later."""


class ClosedError(Error):
    """The object, or its session, has been closed."""


class DisconnectedError(Error):
    """A subscriber was drained or its session closed, or a caller no longer waits for its answer."""


class IndeterminateError(Error):
    """A subscriber corrupted its lane during the publish, and may have the sample."""


class IncompatibleError(Error):
    """A peer with another format version, or a sample that is not a tensor."""


class ForkedError(Error, RuntimeError):
    """This process was forked from one that had opened a session."""


class NoServerError(Error):
    """No server took the call, so it has not run."""


class ServerDiedError(Error):
    """The server went away during the call, which may have run."""


class HandlerError(Error):
    """The server answered the call with an error."""


class AbandonedError(Error):
    """A GPU will never finish the tensor, since its producer died or failed. Its elements are not to be trusted."""


class NotFilledError(Error):
    """The callback of `write` did not fill the memory that it was given. Nothing was published."""


class Cause(enum.IntEnum):
    """Why a publisher went."""

    ENDED = 1
    CLOSED = 2
    DIED = 3


class EndError(Error):
    """A publisher has gone, after its last sample. The subscriber stays usable."""

    key: str
    source: int
    cause: Cause
    remaining: int
    """How many publishers still match, or are still to come."""


# In the order of sp_status, from SP_TIMEOUT on.
_BY_STATUS: dict[int, type[Exception]] = dict(
    enumerate(
        [
            TimeoutError,
            FullError,
            PartialError,
            ExhaustedError,
            HeldLimitError,
            InterruptedError,
            InvalidError,
            InvalidKeyError,
            TooLargeError,
            LimitError,
            ClosedError,
            DisconnectedError,
            ClosedError,  # only closing makes one of this package's handles stale
            IndeterminateError,
            IncompatibleError,
            ForkedError,
            Error,
            NoServerError,
            ServerDiedError,
            HandlerError,
            AbandonedError,
        ],
        start=3,
    )
)


def from_status(status: int, message: str) -> Exception:
    """Return the exception for a status of the C API. The native module calls this."""
    return _BY_STATUS[status](message)


def from_end(message: str, key: str, source: int, cause: int, remaining: int) -> EndError:
    """Return the exception for SP_END. The native module calls this."""
    end = EndError(message)
    end.key = key
    end.source = source
    end.cause = Cause(cause)
    end.remaining = remaining
    return end
