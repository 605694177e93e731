import asyncio
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import TIMEOUT

import samepage


def test_waits_release_the_gil_and_end_with_close(session):
    sub, pub = session.subscriber("a", queue=samepage.FIFO(0)), session.publisher("a")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(lambda: [bytes(sample.payload) for sample in sub])
        for payload in b"1", b"2":
            pub.put(payload)
        sub.close()
        assert received.result(TIMEOUT) == [b"1", b"2"]


def test_publish_that_does_not_wait_keeps_the_gil(python):
    python("""
        import threading
        s = samepage.Session()
        sub, pub = s.subscriber("a", queue=samepage.FIFO(4096)), s.publisher("a")
        sys.setswitchinterval(1000)
        go, ran = threading.Event(), []
        threading.Thread(target=lambda: ran.append(go.wait())).start()
        go.set()
        for _ in range(2000):
            pub.put(b"1")
            pub.loan(1).publish()
        assert not ran
    """).finish()


def signal_until_exit(child, number):
    """Repeat the signal, since one that comes just before a wait does not end it."""
    assert child.line() == "waiting"
    for _ in range(5 * TIMEOUT):
        try:
            return child.wait(0.2)
        except subprocess.TimeoutExpired:
            child.send_signal(number)
    raise TimeoutError


@pytest.mark.parametrize(
    "wait",
    ["sub.recv()", "pub.put(b'')", "pub.loan(1).publish()", "[pub.loan(1) for _ in 'ab']", "pub.wait_subscribers(2)"],
)
def test_ctrl_c_interrupts(python, wait):
    child = python(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        s = samepage.Session()
        sub, pub = s.subscriber("a", queue=samepage.FIFO(0)), s.publisher("a", slots=1, slot_bytes=1)
        try:
            print("waiting")
            {wait}
        except KeyboardInterrupt:
            os._exit(42)
    """)
    assert signal_until_exit(child, signal.SIGINT) == 42


def test_put_goes_on_after_a_handler_that_returns(python):
    child = python("""
        s = samepage.Session()
        sub, pub = s.subscriber("a", queue=samepage.FIFO(1)), s.publisher("a")
        pub.put(b"1")
        signal.signal(signal.SIGTERM, lambda *_: sub.try_recv())
        print("waiting")
        os._exit(41 + pub.put(b"2"))
    """)
    assert signal_until_exit(child, signal.SIGTERM) == 42


def test_other_signals_stay_pythons(session):
    read, write = os.pipe()
    os.close(read)
    with open(write, "wb", 0) as pipe, pytest.raises(BrokenPipeError):
        pipe.write(b"x")


def test_exit_with_daemon_threads_at_work(python, domain):
    child = python(
        """
        import threading
        s = samepage.Session()
        sub, pub = s.subscriber("a"), s.publisher("a")
        def work():
            while True:
                try:
                    pub.put(b"1")
                except samepage.ClosedError:
                    pass
        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        held = sub.recv()
        """,
        stderr=subprocess.STDOUT,
    )
    assert [line for line in child.stdout if "fell behind" not in line] == []
    child.finish()
    assert not any(domain.iterdir())


def test_exit_while_a_daemon_thread_makes_an_error(python) -> None:
    python("""
        import threading, time
        making = threading.Event()
        def for_ever(*_):
            making.set()
            while True:
                time.sleep(0.001)
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.05)
        samepage._errors.from_status, sys.modules["slow"] = for_ever, Slow()
        threading.Thread(target=samepage.Session().publisher, args=["a//b"], daemon=True).start()
        making.wait()
    """).finish()


def test_asyncio_needs_no_thread_for_each_subscriber(session):
    async def collect(sub, started):
        payloads = []
        async for sample in sub:
            payloads.append(bytes(sample.payload))
            started.release()
        return payloads

    async def main():
        before, started = len(os.listdir("/proc/self/task")), asyncio.Semaphore(0)
        subs = [session.subscriber("a", report_ends=True) for _ in range(100)]
        tasks = [asyncio.create_task(collect(sub, started)) for sub in subs]
        pub = session.publisher("a")
        for payload in b"1", b"2":
            pub.put(payload)
            for _ in subs:
                await started.acquire()
        assert len(os.listdir("/proc/self/task")) < before + 50
        pub.end()
        assert await asyncio.gather(*tasks) == [[b"1", b"2"]] * 100

    asyncio.run(asyncio.wait_for(main(), TIMEOUT))


def test_asyncio_cancel_and_close(session):
    async def main():
        sub = session.subscriber("a")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(sub.recv_async(), 0.01)
        tasks = [asyncio.create_task(sub.recv_async()) for _ in range(2)]
        asyncio.get_running_loop().call_later(0.01, session.put, "a", b"1")
        (done,), (waiting,) = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        assert done.result().payload == b"1"
        sub.close()
        with pytest.raises(samepage.ClosedError):
            await waiting

    asyncio.run(asyncio.wait_for(main(), TIMEOUT))
