import ctypes
import io
import signal

import numpy as np
import pytest

import samepage

VIEWS = {
    "slice": lambda holder: holder.payload[0:],
    "frombuffer": lambda holder: np.frombuffer(holder.payload, "uint8")[0:],
    "ndarray": lambda holder: np.ndarray(4, "uint8", holder.payload),
}
LOAN_VIEWS = VIEWS | {
    "memoryview of the loan": memoryview,
    "slice of the loan": lambda loan: loan[:],
    "frombuffer of the loan": lambda loan: np.frombuffer(loan, "uint8"),
    "asarray of the loan": np.asarray,
    "ctypes": (ctypes.c_uint8 * 4).from_buffer,
}


@pytest.fixture
def pair(session):
    return session.publisher("a", slots=1, slot_bytes=4), session.subscriber("a", queue=samepage.FIFO(1))


@pytest.mark.parametrize("kind", VIEWS)
def test_view_holds_the_slot_until_it_goes(pair, kind):
    pub, sub = pair
    pub.put(b"abcd")
    with sub.recv() as sample:
        view = VIEWS[kind](sample)
    with pytest.raises(samepage.StaleError):
        _ = sample.payload
    with pytest.raises(samepage.ExhaustedError):
        pub.put(b"next", timeout=0)
    with pytest.raises((TypeError, ValueError), match="read-only"):
        view[0] = 0
    del view
    assert pub.put(b"next", timeout=0) == 1


@pytest.mark.parametrize("kind", VIEWS)
def test_view_outlives_every_close(session, pair, kind):
    pub, sub = pair
    pub.put(b"abcd")
    view = VIEWS[kind](sub.recv())
    for handle in sub, pub, session:
        handle.close()
    assert bytes(view) == b"abcd"


@pytest.mark.parametrize("kind", LOAN_VIEWS)
def test_publishing_under_a_writable_view_is_refused(pair, kind):
    pub, sub = pair
    loan = pub.loan(4)
    view = LOAN_VIEWS[kind](loan)
    with pytest.raises(BufferError, match="still alive"):
        loan.publish()
    view[0] = 7
    del view
    assert loan.publish() == 1
    assert sub.recv().payload[0] == 7
    with pytest.raises(samepage.StaleError):
        loan.publish()
    with pytest.raises(BufferError):
        memoryview(loan)


def test_read_copies_and_leaves_no_view(pair):
    pub, sub = pair
    pub.put(b"abcd")
    with sub.recv() as sample:
        parts = [sample.read(), sample.read(2), sample.read(9, 1), sample.read(offset=3), sample.read(1, 2**64 - 1)]
    assert pub.put(b"next", timeout=0) == 1
    assert parts == [b"abcd", b"ab", b"bcd", b"d", b""]
    with pytest.raises(samepage.StaleError):
        sample.read()


def test_view_that_a_loan_could_not_track_is_refused(pair):
    with pytest.raises((BufferError, TypeError)):
        np.ndarray(4, "uint8", pair[0].loan(4))


def test_discarded_loan_is_not_lent_again_under_a_view(session, pair):
    pub, _ = pair
    with pub.loan(4) as loan:
        view = loan.payload
    with pytest.raises(samepage.ExhaustedError):
        pub.loan(4, timeout=0)
    session.close()
    view[:] = b"safe"


def test_ways_to_fill_that_leave_no_view(pair):
    pub, sub = pair
    with pub.loan(4) as loan:
        loan[:] = bytearray(b"a--d")
        loan[-3:-1] = b"bc"
        with pytest.raises(ValueError):
            loan[2:9] = b"too long"
        loan.publish(3)
        with pytest.raises(BufferError):
            loan[:1] = b"z"
    assert sub.recv().payload == b"abc"
    pub.write(4, io.BytesIO(b"xy").readinto)
    assert sub.recv().payload == b"xy"
    pub.write(4, lambda view: np.add(np.ones(4, "uint8"), 1, out=np.asarray(view)))
    assert sub.recv().payload == b"\2\2\2\2"


def test_a_trimmed_loan_publishes_its_tail(session):
    pub, sub = session.publisher("a"), session.subscriber("a")
    with pub.loan(8) as loan:
        loan[4:] = b"tail"
        view = loan[:1]
        with pytest.raises(BufferError):
            loan.trim(4, 8)
        del view
        with pytest.raises(samepage.InvalidError, match="8 bytes"):
            loan.trim(4, 9)
        loan.trim(4, 8)
        assert len(loan) == 4
        loan.publish()
    assert sub.recv().payload == b"tail"


def test_writer_that_ignores_the_read_only_flag_faults_alone(session, python):
    pub = session.publisher("a")
    child = python("""
        import ctypes, resource, numpy as np
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        sample = samepage.Session().subscriber("a").recv()
        ctypes.memset(np.asarray(sample.payload).ctypes.data, 0, 1)
    """)
    pub.wait_subscribers()
    sub = session.subscriber("a")
    pub.put(b"intact")
    assert child.wait() == -signal.SIGSEGV
    assert sub.recv().payload == b"intact"


def test_objects_that_were_never_made_have_no_memory() -> None:
    with pytest.raises(TypeError, match="not made by samepage"):
        _ = samepage.Sample.__new__(samepage.Sample).payload
    with pytest.raises(TypeError, match="not made by samepage"):
        samepage.Loan.__new__(samepage.Loan).publish()
