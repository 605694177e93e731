"""A server that waits, for a call or for its caller, can always be got out of that."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

import pytest
from conftest import TIMEOUT
from test_waiting import signal_until_exit

import samepage

# The caller reads one reply and no more, so these end up waiting for its queue and for the pool.
FLOODS = ["request.send(b'x')", "loans.append(request.loan(1 << 19))"]
UNREAD_STREAM = """
        import threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        s, loans = samepage.Session(), []
        server = s.server("svc", pool_bytes=1 << 20)
        replies = s.client("svc").stream(b"")
        reader = threading.Thread(target=next, args=[replies])
        reader.start()
        request = server.accept()
        request.send(b"first")
        reader.join()
"""


@pytest.mark.parametrize("flood", FLOODS)
def test_ctrl_c_interrupts(python, flood: str) -> None:
    child = python(f"""{UNREAD_STREAM}
        try:
            print("waiting")
            while True:
                {flood}
        except KeyboardInterrupt:
            os._exit(42)
    """)
    assert signal_until_exit(child, signal.SIGINT) == 42


@pytest.mark.parametrize("flood", FLOODS)
@pytest.mark.parametrize("end", ["assert not request.cancelled; request.fail('enough'); sender.join()", "sys.exit()"])
def test_another_thread_can_end_the_call(python, flood: str, end: str) -> None:
    python(f"""{UNREAD_STREAM}
        def flood():
            try:
                while True:
                    {flood}
            except samepage.ClosedError:
                pass
        sender = threading.Thread(target=flood, daemon=True)
        sender.start()
        time.sleep(0.05)
        {end}
    """).finish()


def test_closing_the_session_ends_serving(session: samepage.Session) -> None:
    serving = threading.Thread(target=session.server("svc").serve, args=[lambda _: b"up"], daemon=True)
    serving.start()
    assert session.client("svc").call(b"", TIMEOUT).payload == b"up"
    session.close()
    serving.join(TIMEOUT)
    assert not serving.is_alive()


def test_interrupt_just_after_accepting_fails_the_call(
    session: samepage.Session, monkeypatch: pytest.MonkeyPatch
) -> None:
    def interrupt(*_: object) -> NoReturn:
        raise KeyboardInterrupt

    monkeypatch.setattr(samepage.Request, "__init__", interrupt)
    with ThreadPoolExecutor() as threads, session.server("svc") as server:
        reply = threads.submit(session.client("svc").call, b"", TIMEOUT)
        with pytest.raises(KeyboardInterrupt):
            server.accept(TIMEOUT)
        with pytest.raises(samepage.HandlerError, match="dropped"):
            reply.result()
