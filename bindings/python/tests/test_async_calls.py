import asyncio
import os
from collections.abc import Coroutine
from typing import Any

import pytest
from conftest import TIMEOUT

import samepage


def run(main: Coroutine[Any, Any, None]) -> None:
    asyncio.run(asyncio.wait_for(main, TIMEOUT))


def test_calls_overlap_with_no_thread_for_each(session: samepage.Session) -> None:
    clients = [session.client("svc") for _ in range(100)]
    server = session.server("svc", concurrency=len(clients))

    async def main() -> None:
        before, everyone = len(os.listdir("/proc/self/task")), asyncio.Barrier(len(clients))

        async def echo(request: samepage.Request) -> memoryview:
            await everyone.wait()
            assert len(os.listdir("/proc/self/task")) < before + 50
            return request.payload

        serving = asyncio.create_task(server.serve_async(echo))
        replies = await asyncio.gather(*(client.call_async(bytes([i])) for i, client in enumerate(clients)))
        assert [reply.read() for reply in replies] == [bytes([i]) for i in range(len(clients))]
        server.close()
        await serving

    run(main())


@pytest.mark.parametrize("size", [1, 300_000], ids=["queue", "pool"])
def test_calls_that_must_wait_for_room_leave_the_loop_running(session: samepage.Session, size: int) -> None:
    client, server = session.client("svc", pool_bytes=1 << 20), session.server("svc")
    count = 300 if size == 1 else 8

    async def main() -> None:
        calls = asyncio.gather(*(client.call_async(bytes(size)) for _ in range(count)))
        for _ in range(count):
            (await server.accept_async()).reply(b"done")
        assert [reply.read() for reply in await calls] == [b"done"] * count

    run(main())


def test_streams_and_errors(session: samepage.Session) -> None:
    async def handle(request: samepage.Request) -> bytes | None:
        if request.payload == b"quiet":
            return None
        request.send(b"1")
        if request.payload == b"raise":
            raise KeyError("no such thing")
        return b"2"

    async def main() -> None:
        client = session.client("svc")
        with pytest.raises(samepage.NoServerError):
            await client.call_async(b"")
        with session.server("svc") as server:
            serving = asyncio.create_task(server.serve_async(handle))
            assert (await client.call_async(b"quiet")).payload == b""
            assert [part.read() async for part in client.stream_async(b"")] == [b"1", b"2"]
            parts = client.stream_async(b"raise")
            assert (await anext(parts)).payload == b"1"
            with pytest.raises(samepage.HandlerError, match="no such thing"):
                await anext(parts)
            with pytest.raises(samepage.InvalidError, match="streams"):
                await client.call_async(b"")
        await serving

    run(main())


def test_timeout_cancel_and_close(session: samepage.Session) -> None:
    async def main() -> None:
        client, server = session.client("svc"), session.server("svc")
        with session.server("slow"), pytest.raises(TimeoutError):
            await session.client("slow").call_async(b"", timeout=0.01)

        call = asyncio.create_task(client.call_async(b""))
        with await server.accept_async() as request:
            call.cancel()
            while not request.cancelled:
                await asyncio.sleep(0.001)

        call = asyncio.create_task(client.call_async(b""))
        with await server.accept_async():
            client.close()
            with pytest.raises(samepage.ClosedError):
                await call

    run(main())
