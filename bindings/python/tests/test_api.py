import gc
import resource
import select

import pytest
from conftest import TIMEOUT

import samepage


def test_sample_carries_everything(session, domain):
    sub = session.subscriber("cam/*", queue=samepage.FIFO(8), timestamps=True)
    pub = session.publisher("cam/*", encoding="raw")
    assert any(domain.iterdir())
    assert pub.put(b"hello", key="cam/é", attachment=b"", priority=2) == 1
    with sub.recv(timeout=TIMEOUT) as sample:
        assert sample.payload == b"hello" and sample.payload.readonly and sample.attachment == b""
    assert (sample.key, sample.encoding, sample.priority, sample.sequence, sample.missed) == ("cam/é", "raw", 2, 1, 0)
    assert sample.time_ns > 0 and not sample.deleted
    assert pub.stats()[:2] == (1, 1)
    assert sub.stats() == samepage.SubscriberStats(received=1, missed=0, waiting=0, held=0, publishers=1)


def test_session_put_delete_and_drain(session):
    sub = session.subscriber("a")
    sub.add("b")
    sub.remove("a")
    assert (session.put("a", b"1"), session.put("b", bytearray(b"2")), session.delete("b")) == (0, 1, 1)
    sub.drain()
    assert [(bytes(s.payload), s.deleted, s.attachment) for s in sub] == [(b"2", False, None), (b"", True, None)]
    with pytest.raises(samepage.DisconnectedError):
        sub.recv()


def test_queues_history_and_locality(session):
    ring = session.subscriber("a", queue=samepage.Ring(1))
    bounded = session.subscriber("a", queue=samepage.FIFO(1, block_at_most=0.001))
    remote = session.subscriber("a", origin=samepage.Locality.REMOTE)
    pub = session.publisher("a", history=1)
    for payload in b"1", b"2":
        pub.put(payload)
    late = session.subscriber("a")
    assert [sub.recv(TIMEOUT).payload for sub in (ring, bounded, late)] == [b"2", b"1", b"2"]
    assert remote.try_recv() is None


@pytest.mark.parametrize("timeout", [0, 0.002, 0.11])
def test_timeouts(session, timeout):
    sub = session.subscriber("a", queue=samepage.FIFO(1))
    pub = session.publisher("a", slots=2, slot_bytes=8)
    with pytest.raises(TimeoutError):
        sub.recv(timeout)
    with pytest.raises(TimeoutError):
        pub.wait_subscribers(2, timeout)
    pub.put(b"1")
    with pytest.raises(samepage.FullError):
        pub.put(b"2", timeout=timeout)
    with pub.loan(1), pytest.raises(samepage.ExhaustedError):
        pub.loan(1, timeout)
    with session.subscriber("a"), pytest.raises(samepage.PartialError):
        pub.put(b"3", timeout=timeout)


def test_holding_too_much_is_an_error_and_not_a_hang(session):
    sub = session.subscriber("a", max_held=1)
    session.put("a", b"1")
    session.put("a", b"2")
    with sub.recv(), pytest.raises(samepage.HeldLimitError):
        sub.recv()


def test_bad_arguments(session, tmp_path):
    pub = session.publisher("a", slots=1, slot_bytes=8)
    (tmp_path / "file").touch()
    for error, call in [
        (samepage.InvalidKeyError, lambda: session.subscriber("a//b")),
        (samepage.TooLargeError, lambda: pub.put(bytes(9))),
        (samepage.InvalidError, lambda: pub.put(b"", priority=-1)),
        (samepage.InvalidError, lambda: pub.loan(1).publish(2)),
        (samepage.Error, lambda: samepage.Session(tmp_path / "file")),
        (ValueError, lambda: session.publisher("a\0b")),
        (ValueError, lambda: pub.put(b"", timeout=float("nan"))),
        (TypeError, lambda: pub.put("text")),
        (TypeError, lambda: pub.loan(-1)),
        (TypeError, lambda: session.subscriber("a", queue=8)),
        (TypeError, samepage.Loan),
    ]:
        with pytest.raises(error):
            call()
    pub.close()
    pub.close()
    with pytest.raises(samepage.ClosedError):
        pub.put(b"")


@pytest.mark.parametrize("key", ["", "/a", "a//b", "a?", "a\0b", "\ud800", "k" * 4097], ids=lambda key: ascii(key[:8]))
def test_every_bad_key_is_an_invalid_key_error(session, key):
    assert issubclass(samepage.InvalidKeyError, samepage.InvalidError)
    pub, sub, tensors = session.publisher("**"), session.subscriber("a"), session.tensor_subscriber("t")
    for call in [
        session.publisher,
        session.subscriber,
        session.tensor_subscriber,
        session.client,
        session.server,
        session.delete,
        sub.add,
        sub.remove,
        tensors.clock_health,
        lambda key: session.tensor_publisher(key, slot_bytes=8),
        lambda key: session.put(key, b""),
        lambda key: pub.put(b"", key=key),
        lambda key: pub.loan(1).publish(key=key),
    ]:
        with pytest.raises(samepage.InvalidKeyError):
            call(key)


def test_only_a_limit_that_may_pass_is_a_limit_error(session):
    with pytest.raises(samepage.InvalidError) as fixed:
        session.publisher("a", slots=2**31, slot_bytes=8)
    assert not isinstance(fixed.value, samepage.LimitError)

    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, usual[1]))
    try:
        with pytest.raises(samepage.LimitError) as passing:
            session.publisher("a", slots=1, slot_bytes=8)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, usual)
    assert not isinstance(passing.value, samepage.InvalidError)
    session.publisher("a", slots=1, slot_bytes=8).close()


def test_loop_outlasts_all_but_the_last_publisher(session):
    sub = session.subscriber("a", queue=samepage.FIFO(4), report_ends=True)
    first, second = session.publisher("a"), session.publisher("a")
    first.put(b"1")
    first.close()
    second.put(b"2")
    seen = []
    with pytest.raises(samepage.EndError) as end:
        for sample in sub:
            seen.append(bytes(sample.payload))
            if len(seen) == 2:
                assert sub.stats().held == 1
                del second  # which closes it
    assert seen == [b"1", b"2"]
    assert (end.value.key, end.value.cause, end.value.remaining) == ("a", samepage.Cause.CLOSED, 0)


def test_endpoints_keep_their_session():
    sub, pub = samepage.Session().subscriber("a"), samepage.Session().publisher("a")
    gc.collect()
    pub.put(b"1")
    assert select.select([sub], [], [], TIMEOUT)[0] == [sub]
    assert sub.try_recv().payload == b"1"
