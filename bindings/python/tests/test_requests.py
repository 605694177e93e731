"""A server reads requests and fills replies in place, under the rules of samples and loans."""

import ctypes
import io
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

import numpy as np
import pytest
from conftest import TIMEOUT
from test_views import LOAN_VIEWS, VIEWS

import samepage

POOL = 1 << 20


class Ask(Protocol):
    def __call__(self, payload: bytes | samepage.Loan) -> tuple[samepage.Request, Future[samepage.Sample]]: ...


@pytest.fixture
def client(session: samepage.Session) -> samepage.Client:
    return session.client("svc", pool_bytes=POOL)


@pytest.fixture
def ask(session: samepage.Session, client: samepage.Client) -> Iterator[Ask]:
    """Start a call, and return the server's side of it and the reply to come."""

    def ask(payload: bytes | samepage.Loan) -> tuple[samepage.Request, Future[samepage.Sample]]:
        reply = threads.submit(client.call, payload, TIMEOUT)
        return server.accept(TIMEOUT), reply

    with ThreadPoolExecutor() as threads, session.server("svc") as server:
        yield ask


def untracked_array(loan: samepage.Loan) -> np.ndarray:
    """Return an array of the loan's memory that the loan does not know of."""
    return np.ctypeslib.as_array((ctypes.c_uint8 * len(loan)).from_address(np.asarray(loan).ctypes.data))


def test_neither_request_nor_reply_is_copied(client: samepage.Client, ask: Ask) -> None:
    loan = client.loan(1)
    loan[0], alias = 1, untracked_array(loan)
    request, reply = ask(loan)
    alias[0] = 2
    assert request.payload.readonly and request.payload[0] == 2

    loan = request.loan(1)
    loan[0], alias = 3, untracked_array(loan)
    request.reply(loan)
    sample = reply.result()
    alias[0] = 4
    assert sample.payload[0] == 4


@pytest.mark.parametrize("kind", VIEWS)
def test_view_holds_the_request_but_not_the_server(client: samepage.Client, ask: Ask, kind: str) -> None:
    request, reply = ask(b"abcd".ljust(POOL // 2 + 1))
    view = VIEWS[kind](request)
    request.reply()
    assert reply.result().payload == b""
    with pytest.raises(samepage.StaleError):
        _ = request.payload
    request, reply = ask(b"next")
    request.reply(request.payload)
    assert reply.result().payload == b"next"
    with pytest.raises(samepage.ExhaustedError):
        client.loan(POOL // 2 + 1, timeout=0.01)
    assert bytes(view[:4]) == b"abcd"
    del view
    client.loan(POOL // 2 + 1, TIMEOUT)


@pytest.mark.parametrize("kind", LOAN_VIEWS)
def test_replying_under_a_writable_view_is_refused(ask: Ask, kind: str) -> None:
    request, reply = ask(b"")
    loan = request.loan(4)
    view = LOAN_VIEWS[kind](loan)
    for answer in request.send, request.reply:
        with pytest.raises(BufferError, match="still alive"):
            answer(loan)
    view[0] = 7
    del view
    request.reply(loan, 1)
    assert reply.result().payload == b"\7"


def test_unsent_loan_is_not_lent_again_under_a_view(session: samepage.Session, ask: Ask) -> None:
    request, reply = ask(b"")
    view = request.loan(4).payload
    view[:] = b"mine"
    request.fail("no")
    with pytest.raises(samepage.HandlerError):
        reply.result()
    for _ in range(200):
        request, reply = ask(b"")
        request.write(4, io.BytesIO(b"xyz").readinto)
        assert reply.result().payload == b"xyz"
    session.close()
    assert view == b"mine"


def test_reply_arrives_though_the_server_exits_at_once(client: samepage.Client, python) -> None:
    server = python("samepage.Session().server('svc').accept().reply(b'bye')")
    client.wait_server(TIMEOUT)
    assert client.call(b"", TIMEOUT).payload == b"bye"
    server.finish()
