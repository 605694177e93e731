import signal

import pytest
from conftest import TIMEOUT
from test_waiting import signal_until_exit

import samepage


@pytest.fixture
def server(python):
    child = python("""
        def handle(request):
            match request.payload:
                case b"raise":
                    raise KeyError("no such thing")
                case b"count":
                    request.send(b"1")
                    request.send(b"2")
                    return None
                case b"die":
                    os.kill(os.getpid(), signal.SIGKILL)
                case b"hang":
                    while not request.cancelled:
                        os.sched_yield()
            return request.key.encode() + request.payload
        server = samepage.Session().server("svc/*")
        print("serving")
        server.serve(handle)
    """)
    assert child.line() == "serving"
    return child


def test_replies_errors_and_streams(session, server):
    client = session.client("svc/a")
    assert client.call(b"", TIMEOUT).payload == b"svc/a"
    with pytest.raises(samepage.HandlerError, match="no such thing"):
        client.call(b"raise")
    with pytest.raises(TimeoutError):
        client.call(b"hang", timeout=0.05)
    assert [bytes(part.payload) for part in client.stream(b"count", TIMEOUT)] == [b"1", b"2"]
    loan = client.loan(1)
    loan[0] = ord("!")
    assert client.call(loan).payload == b"svc/a!"
    with pytest.raises(samepage.InvalidError):
        client.loan(1).publish()
    with pytest.raises(samepage.ServerDiedError):
        client.call(b"die", TIMEOUT)


def test_no_server(session):
    client = session.client("svc/a")
    with pytest.raises(samepage.NoServerError):
        client.call(b"", TIMEOUT)
    with pytest.raises(TimeoutError):
        client.wait_server(0.01)


@pytest.mark.parametrize("wait", ["client.call(b'hang')", "list(client.stream(b'hang'))", "s.server('x').accept()"])
def test_ctrl_c_interrupts(python, server, wait):
    child = python(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        s = samepage.Session()
        client = s.client("svc/a")
        try:
            print("waiting")
            {wait}
        except KeyboardInterrupt:
            os._exit(42)
    """)
    assert signal_until_exit(child, signal.SIGINT) == 42


def test_ctrl_c_interrupts_a_stream_that_cannot_start(python) -> None:
    child = python("""
        import contextlib, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        s = samepage.Session()
        server, client = s.server("svc"), s.client("svc")
        threading.Thread(target=client.call, args=[b""]).start()
        unanswered = server.accept()
        while True:
            with contextlib.suppress(TimeoutError):
                try:
                    client.call(b"", 0.001)
                except samepage.FullError:
                    break
        try:
            print("waiting")
            next(client.stream(b""))
        except KeyboardInterrupt:
            os._exit(42)
    """)
    assert signal_until_exit(child, signal.SIGINT) == 42
