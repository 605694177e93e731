"""Zero-copy publish/subscribe between processes on one Linux machine.

Start with `Session`. Importing starts nothing: the runtime loads with the first session.
"""

from ._client import Client
from ._config import FIFO, Locality, Ring
from ._errors import (
    AbandonedError,
    Cause,
    ClosedError,
    DisconnectedError,
    EndError,
    Error,
    ExhaustedError,
    ForkedError,
    FullError,
    HandlerError,
    HeldLimitError,
    IncompatibleError,
    IndeterminateError,
    InvalidError,
    InvalidKeyError,
    LimitError,
    NoServerError,
    NotFilledError,
    PartialError,
    ServerDiedError,
    StaleError,
    TooLargeError,
)
from ._gpu import Memory
from ._health import ClockHealth, Health, Reason
from ._native import Loan, Sample
from ._publisher import Publisher, PublisherStats
from ._server import Request, Server
from ._session import Session
from ._subscriber import Subscriber, SubscriberStats
from ._tensor import Flags
from ._tensor_publisher import TensorLoan, TensorPublisher
from ._tensor_subscriber import TensorSample, TensorSubscriber

__all__ = [
    "FIFO",
    "AbandonedError",
    "Cause",
    "Client",
    "ClockHealth",
    "ClosedError",
    "DisconnectedError",
    "EndError",
    "Error",
    "ExhaustedError",
    "Flags",
    "ForkedError",
    "FullError",
    "HandlerError",
    "Health",
    "HeldLimitError",
    "IncompatibleError",
    "IndeterminateError",
    "InvalidError",
    "InvalidKeyError",
    "LimitError",
    "Loan",
    "Locality",
    "Memory",
    "NoServerError",
    "NotFilledError",
    "PartialError",
    "Publisher",
    "PublisherStats",
    "Reason",
    "Request",
    "Ring",
    "Sample",
    "Server",
    "ServerDiedError",
    "Session",
    "StaleError",
    "Subscriber",
    "SubscriberStats",
    "TensorLoan",
    "TensorPublisher",
    "TensorSample",
    "TensorSubscriber",
    "TooLargeError",
]
