"""Nothing but the data is sent or shown."""

import asyncio
import ctypes
import io
import os

import numpy as np
import pytest

import samepage

POINTERS = [
    np.array([b"a", None], dtype=object),
    memoryview(np.array([1], dtype=object)),
    np.zeros(2, dtype=[("x", "f4"), ("label", "O")]),
    np.array(["a string too long to lie in the array"], dtype=np.dtypes.StringDType()),
    (ctypes.c_char_p * 1)(b"a"),
]


@pytest.mark.parametrize("pointers", POINTERS, ids=range(len(POINTERS)))
def test_pointers_are_not_sent(session, pointers):
    pub = session.publisher("a")
    for send in (
        pub.put,
        lambda value: pub.put(b"", attachment=value),
        lambda value: session.put("a", value),
        session.client("a").call,
    ):
        with pytest.raises(samepage.InvalidError, match="objects or pointers"):
            send(pointers)


@pytest.mark.parametrize("dtype", ["c16", "datetime64[s]", "U2", [("OPzX", "f4")]])
def test_other_arrays_are(session, dtype):
    sub, array = session.subscriber("a"), np.ones(2, dtype)
    session.put("a", array)
    assert sub.recv().read() == array.tobytes()


def test_asarray_gives_the_bytes(session):
    sub, pub = session.subscriber("a"), session.publisher("a")
    with pub.loan(3) as loan:
        np.asarray(loan)[:] = 1, 2, 3
        loan.publish()
    with sub.recv() as sample:
        view, copy = np.asarray(sample), np.array(sample)
        assert view.dtype == np.uint8 and view.tolist() == [1, 2, 3] and not view.flags.writeable
        assert np.shares_memory(view, np.asarray(sample.payload)) and not np.shares_memory(view, copy)
    for stale in sample, loan:
        with pytest.raises(samepage.StaleError):
            np.asarray(stale)


@pytest.mark.parametrize(
    "fill",
    [
        lambda _: False,
        lambda _: np.False_,
        lambda _: (False, None),
        lambda _: (True, np.ones(4, "uint8")),  # as OpenCV's read does for another shape
        lambda _: np.ones(4, "uint8"),
        lambda _: b"data",
        lambda _: [False, None],
        lambda _: [1, 2, 3, 4],
        lambda _: (yield),
        asyncio.sleep,
    ],
)
def test_a_loan_that_was_not_filled_is_not_published(session, fill):
    plain, tensors = session.publisher("a"), session.tensor_publisher("a", slot_bytes=4)
    for write in lambda: plain.write(4, fill), lambda: tensors.write([4], "uint8", fill):
        with pytest.raises(samepage.NotFilledError):
            write()
    assert plain.stats().published == tensors.stats().published == 0


def test_a_read_that_would_block_publishes_nothing(session):
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with io.FileIO(reader) as empty, io.FileIO(writer, "w"), pytest.raises(samepage.NotFilledError):
        session.publisher("a").write(4, empty.readinto)


def test_counts_of_bytes(session):
    sub, plain, tensors = session.subscriber("a"), session.publisher("a"), session.tensor_publisher("a", slot_bytes=4)
    for count in np.int64(2), (2, "an address, as from recvfrom_into"):
        plain.write(4, lambda _, count=count: count)
        assert len(sub.recv().payload) == 2
    with pytest.raises(samepage.NotFilledError, match="3 of 4"):
        tensors.write([4], "uint8", io.BytesIO(b"abc").readinto)
    for fill in io.BytesIO(b"abcd").readinto, lambda _: True, lambda frame: (True, frame), lambda frame: frame[:2]:
        assert tensors.write([4], "uint8", fill) == 1
