import asyncio
import concurrent.futures

import numpy as np
import pytest
from conftest import TIMEOUT

import samepage


@pytest.mark.parametrize("answer", ["request.reply(b'done')", "request.fail('done')"])
@pytest.mark.parametrize("leave", ["s.close()", "os._exit(0)"])
def test_an_answer_that_has_returned_is_delivered(session, python, answer, leave):
    for round in range(3):
        client = session.client(f"last/{round}")
        python(f"""
            s = samepage.Session()
            server = s.server("last/{round}")
            request = server.accept()
            {answer}
            {leave}
        """)
        client.wait_server(TIMEOUT)
        try:
            assert client.call(b"", TIMEOUT).read() == b"done"
        except samepage.HandlerError as error:
            assert "fail" in answer and "done" in str(error)


def test_a_reply_that_cannot_be_delivered_is_an_error(session):
    async def main():
        server, client = session.server("a"), session.client("a")
        call = asyncio.create_task(client.call_async(b"\x07"))
        request = await server.accept_async()
        assert np.asarray(request).tolist() == [7]
        call.cancel()
        while not request.cancelled:
            await asyncio.sleep(0.001)
        with pytest.raises(samepage.DisconnectedError):
            request.reply()

    asyncio.run(main())


def test_shutdown_waits_for_accepted_calls_and_passes_on_the_rest(session):
    async def main():
        leaving, client = session.server("a", concurrency=2), session.client("a")
        accepted = asyncio.create_task(client.call_async(b"accepted", TIMEOUT))
        request = await leaving.accept_async()
        waiting = asyncio.create_task(client.call_async(b"waiting", TIMEOUT))
        await asyncio.sleep(0.02)  # for the library to take it; the outcome is the same if it has not
        heir = session.server("a")
        shutdown = asyncio.create_task(asyncio.to_thread(leaving.shutdown))
        moved = await heir.accept_async()
        moved.reply(moved.payload)
        assert (await waiting).read() == b"waiting" and not shutdown.done()
        request.reply(b"in time")
        await shutdown
        assert (await accepted).read() == b"in time"

    asyncio.run(main())


def test_shutdown_that_runs_out_of_time_cancels(session):
    server, client = session.server("a"), session.client("a")
    with concurrent.futures.ThreadPoolExecutor() as threads:
        call = threads.submit(client.call, b"")
        with server.accept(TIMEOUT) as request:
            with pytest.raises(TimeoutError, match="1 calls"):
                server.shutdown(0.01)
            assert request.cancelled
        assert isinstance(call.exception(TIMEOUT), samepage.HandlerError)


@pytest.mark.parametrize(
    "serve",
    [
        "server.serve(handle)",
        "asyncio.run(server.serve_async(handle_async))",
        "request = server.accept(); request.reply(handle(request))",
    ],
)
def test_a_signal_handler_can_shut_down_the_thread_that_serves(session, python, serve):
    child = python(f"""
        import asyncio
        server = samepage.Session().server("a")
        signal.signal(signal.SIGTERM, lambda *_: server.shutdown())
        def handle(request):
            signal.raise_signal(signal.SIGTERM)
            return b"last"
        async def handle_async(request):
            return handle(request)
        {serve}
        os._exit(0)
    """)
    client = session.client("a")
    client.wait_server(TIMEOUT)
    assert client.call(b"", TIMEOUT).read() == b"last"
    child.finish()
