"""GPU tensors, on the fake driver. tests/gpu has what runs PyTorch on a real one."""

import os
import threading
import time
import weakref

import fakegpu
import numpy as np
import pytest
from conftest import TIMEOUT

import samepage
from samepage import Memory

WORDS = 4096  # as in the Go producer
KEY = "cam/front"


@pytest.fixture(autouse=True)
def no_stream_stays_held(session):
    yield
    fakegpu.let_all_go()


@pytest.fixture
def go_producer(start, domain):
    def begin(memory):
        env = os.environ | {"SAMEPAGE_TEST_ROLE": "producer", "SAMEPAGE_TEST_DRIVER": str(fakegpu.DRIVER)}
        child = start(fakegpu.BUILD / "cuda.test", domain, str(int(memory)), "4", str(4 * WORDS), env=env)
        assert child.line() == "done"

        def do(*commands):
            for command in commands:
                print(command, file=child.stdin, flush=True)
                assert child.line() == "done"

        child.do = do
        return child

    return begin


def pair(session, memory, slots=1):
    return session.tensor_publisher(KEY, slot_bytes=4 * WORDS, slots=slots, memory=memory), session.tensor_subscriber(
        KEY
    )


def has_no_slot(pub):
    with pytest.raises(samepage.ExhaustedError):
        pub.loan([WORDS], "uint32", timeout=0.02)


def is_pending(sample):
    with pytest.raises(TimeoutError):
        sample.sync(0.02)


def test_go_to_python_in_the_same_memory(session, go_producer):
    sub, producer, stream = session.tensor_subscriber(KEY), go_producer(Memory.DEVICE), fakegpu.Stream()
    producer.do("hold", "emit 5")
    with sub.recv(TIMEOUT) as sample:
        assert (sample.memory, sample.device, sample.__dlpack_device__()) == (Memory.DEVICE, 0, (fakegpu.CUDA, 0))
        view = fakegpu.View(sample, stream)
        copied = stream.copy(view)
        is_pending(sample)
        producer.do("go")
        sample.sync(TIMEOUT)
        for host_view in np.asarray, lambda s: s.payload:
            with pytest.raises(BufferError, match="GPU memory"):
                host_view(sample)
    assert stream.words(copied) == {5}
    producer.do("scribble 6")
    assert stream.words(view) == {6}


def test_dead_producer(session, go_producer):
    sub, producer, stream = session.tensor_subscriber(KEY), go_producer(Memory.DEVICE), fakegpu.Stream()
    producer.do("hold", "emit 1", "emit 2")
    first = sub.recv(TIMEOUT)
    first.wait(stream)
    producer.kill()
    stream.synchronize()
    with pytest.raises(samepage.AbandonedError, match="died"):
        first.sync(0)
    with pytest.raises(samepage.AbandonedError):
        fakegpu.View(sub.recv(TIMEOUT), stream)


def test_the_host_waits_for_pinned_memory_unless_a_stream_does(session, go_producer):
    sub, producer, stream = session.tensor_subscriber(KEY), go_producer(Memory.PINNED), fakegpu.Stream()
    producer.do("hold", "emit 1", "emit 2")
    for_a_stream, for_the_host = sub.recv(TIMEOUT), sub.recv(TIMEOUT)
    assert (for_a_stream.memory, for_a_stream.device) == (Memory.PINNED, None)
    for_a_stream.wait(stream)
    copied = stream.copy(fakegpu.View(for_a_stream, None))
    later = threading.Timer(0.02, producer.do, ["go"])
    later.start()
    assert set(np.asarray(for_the_host).tolist()) == {2}
    assert stream.words(copied) == {1}
    later.join()


def test_a_view_holds_its_slot_and_then_its_stream_does(session):
    (pub, sub), writing, reading = pair(session, Memory.DEVICE), fakegpu.Stream(), fakegpu.Stream()
    writing.hold()
    with pub.loan([WORDS], "uint32") as loan:
        view = fakegpu.View(loan, writing)
        writing.fill(view, 7)
        with pytest.raises(BufferError, match="still alive"):
            loan.publish()
        with pytest.raises(BufferError, match="another CUDA stream"):
            fakegpu.View(loan, reading)
        del view
        assert loan.publish() == 1
    with sub.recv(TIMEOUT) as sample:
        is_pending(sample)
        view = fakegpu.View(sample, reading)
    fakegpu.let_all_go()
    has_no_slot(pub)
    reading.hold()
    copied = reading.copy(view)
    del view
    has_no_slot(pub)
    fakegpu.let_all_go()
    pub.write([WORDS], "uint32", lambda slot: writing.fill(fakegpu.View(slot, writing), 8), timeout=TIMEOUT)
    assert reading.words(copied) == {7}
    assert reading.words(fakegpu.View(sub.recv(TIMEOUT), reading)) == {8}


def test_a_dropped_loan_waits_for_its_stream(session):
    (pub, _), stream = pair(session, Memory.DEVICE), fakegpu.Stream()
    stream.hold()
    stream.fill(fakegpu.View(pub.loan([WORDS], "uint32"), stream), 1)
    has_no_slot(pub)
    fakegpu.let_all_go()
    pub.loan([WORDS], "uint32", timeout=TIMEOUT)


@pytest.mark.parametrize("stream", [None, 0, 1, -1])
def test_the_default_stream_and_none_at_all(session, stream):
    pub, sub = pair(session, Memory.DEVICE)
    default = fakegpu.Stream()
    default.cuda_stream = 1
    with pub.loan([WORDS], "uint32") as loan:
        default.fill(fakegpu.View(loan, stream), 3)
        loan.publish(stream=0 if stream == -1 else None)
    assert default.words(fakegpu.View(sub.recv(TIMEOUT), stream)) == {3}


@pytest.mark.parametrize(
    ("kind", "memory"),
    [(fakegpu.CUDA, memory) for memory in Memory] + [(fakegpu.MANAGED, Memory.HOST), (fakegpu.MANAGED, Memory.PINNED)],
)
def test_put_keeps_its_source_until_it_is_copied(session, kind, memory):
    (pub, sub), stream, source = pair(session, memory), fakegpu.Stream(), fakegpu.Array(WORDS, kind)
    if memory != Memory.HOST:
        stream.hold()
    stream.fill(source, 4)
    assert pub.put(source, stream=stream, frame_id=9) == 1
    stream.fill(source, 0)
    storage, sample = weakref.ref(source.token), sub.recv(TIMEOUT)
    del source
    if memory != Memory.HOST:
        is_pending(sample)
        assert storage() is not None
    fakegpu.let_all_go()
    words = stream.words(fakegpu.View(sample, stream)) if memory == Memory.DEVICE else set(np.asarray(sample).tolist())
    assert (words, sample.frame_id, sample.shape) == ({4}, 9, (WORDS,))
    deadline = time.monotonic() + TIMEOUT
    while storage() is not None:
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_refusals(session):
    (pub, _), stream = pair(session, Memory.DEVICE), fakegpu.Stream()
    host = session.tensor_publisher("host", slot_bytes=4)
    for cause, attempt in {
        "needs stream=": lambda: pub.put(fakegpu.Array(1)),
        "contiguous": lambda: pub.put(fakegpu.Array(2, step=2), stream=stream),
        "not from managed memory": lambda: pub.put(fakegpu.Array(1, fakegpu.MANAGED), stream=stream),
        "only from that device": lambda: pub.put(np.zeros(1)),
        "no stream has been given": lambda: pub.loan([1], "uint32").publish(),
        "array in host memory takes no stream": lambda: host.put(np.zeros(1, "uint32"), stream=stream),
        "loan of host memory takes no stream": lambda: host.loan([1], "uint32").publish(stream=stream),
        "no GPU 7": lambda: session.tensor_publisher("far", slot_bytes=4, memory=Memory.DEVICE, device=7),
    }.items():
        with pytest.raises(samepage.InvalidError, match=cause):
            attempt()
    with pub.loan([1], "uint32", timeout=0) as loan:
        with pytest.raises(TypeError, match="not a CUDA stream"):
            loan.publish(stream="default")
        with pytest.raises(BufferError, match="GPU memory"):
            loan[0] = 1


def test_a_subscriber_with_no_gpu_has_the_metadata(session, python):
    child = python(
        f"""
        sub = samepage.Session().tensor_subscriber({KEY!r})
        print("ready")
        sample = sub.recv()
        print(sample.shape, sample.memory.name, sample.device)
        try:
            sample.__dlpack__()
        except samepage.InvalidError as error:
            print(error)
        """,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )
    assert child.line() == "ready"
    session.tensor_publisher(KEY, slot_bytes=8, memory=Memory.DEVICE).put(fakegpu.Array(2), stream=fakegpu.Stream())
    assert child.line() == "(2,) DEVICE None"
    assert "device memory needs a GPU" in child.line()
    child.finish()


def test_exit_waits_for_what_was_put(session, python):
    sub, stream = session.tensor_subscriber(KEY), fakegpu.Stream()
    child = python(
        f"""
        import threading, fakegpu
        pub = samepage.Session().tensor_publisher({KEY!r}, slot_bytes=8, memory=samepage.Memory.DEVICE)
        stream, source = fakegpu.Stream(), fakegpu.Array(2)
        stream.hold()
        stream.fill(source, 3)
        pub.put(source, stream=stream)
        later = threading.Timer(0.1, fakegpu.let_all_go)
        later.daemon = True
        later.start()
        """,
        cwd=os.path.dirname(__file__),
    )
    child.finish()
    assert stream.words(fakegpu.View(sub.recv(TIMEOUT), stream)) == {3}


def test_a_forwarded_sample_goes_back_while_the_main_thread_waits(session: samepage.Session) -> None:
    (pub, sub), stream = pair(session, Memory.DEVICE), fakegpu.Stream()
    onward = session.tensor_publisher("onward", slot_bytes=4 * WORDS, memory=Memory.DEVICE)
    pub.put(fakegpu.Array(WORDS), stream=stream)
    stream.hold()
    with sub.recv(TIMEOUT) as sample:
        onward.put(sample, stream=stream)
    later = threading.Timer(0.02, fakegpu.let_all_go)
    later.start()
    pub.loan([WORDS], "uint32", timeout=TIMEOUT)  # the only slot
    later.join()


def test_ordering_a_stream_releases_the_gil(python) -> None:
    python(
        f"""
        import threading, fakegpu
        s, stream = samepage.Session(), fakegpu.Stream()
        sub, pub = s.tensor_subscriber("a"), s.tensor_publisher("a", slot_bytes=8, memory=samepage.Memory.DEVICE)
        pub.put(fakegpu.Array(2), stream=stream)
        sample, go, ran = sub.recv({TIMEOUT}), threading.Event(), []
        sys.setswitchinterval(1000)
        threading.Thread(target=lambda: ran.append(go.wait())).start()
        go.set()
        while not ran:
            sample.wait(stream)
        """,
        cwd=os.path.dirname(__file__),
    ).finish()
