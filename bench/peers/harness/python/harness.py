"""The line protocol and the timed loops for Python. ../../README.md describes them.

The variant names the link. Each writes every byte of every payload that it sends: a
head of 64 bytes that repeats the message's number, and then a body that fills the given
size. The receiver checks the head.
"""

import ctypes
import importlib.metadata
import os
import struct
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

WORD = struct.Struct("Q")
WORDS = 8
HEAD = WORD.size * WORDS


class Job(NamedTuple):
    """One side of a row, as the command line describes it."""

    driver: bool
    polls: bool
    size: int
    dir: str
    inbound: str
    outbound: str
    body: bytes  # what follows the head; empty for a payload of 64 bytes


class Link(NamedTuple):
    """A subject's version and its two operations. Both take the message's head."""

    version: str
    send: Callable[[bytes], None]
    receive: Callable[[bytes], bool]


def samepage_link(job: Job) -> Link:
    import samepage

    session = samepage.Session(job.dir)
    sub = session.subscriber(job.inbound)
    pub = session.publisher(job.outbound)
    size, body = job.size, job.body
    take = sub.try_recv if job.polls else sub.recv
    loan = pub.loan(size)

    def send(head: bytes) -> None:
        nonlocal loan
        loan[:HEAD] = head
        if body:
            loan[HEAD:] = body
        loan.publish()
        loan = pub.loan(size)

    def receive(head: bytes) -> bool:
        while (sample := take()) is None:
            pass
        return sample.read(HEAD) == head

    return Link(importlib.metadata.version("samepage"), send, receive)


def iceoryx2_link(job: Job) -> Link:
    import iceoryx2 as iox

    iox.set_log_level(iox.LogLevel.Error)
    config = iox.config.default()
    config.global_cfg.root_path = iox.Path.new(job.dir)
    config.global_cfg.prefix = iox.FileName.new(Path(job.dir).name + "-")
    node = iox.NodeBuilder.new().config(config).create(iox.ServiceType.Ipc)
    size, body = job.size, job.body

    def service(name: str) -> Any:
        builder = node.service_builder(iox.ServiceName.new(name)).publish_subscribe(iox.Slice[ctypes.c_uint8])
        return (
            builder.max_publishers(1).max_subscribers(1).history_size(0).subscriber_max_buffer_size(1).open_or_create()
        )

    def event(name: str) -> Any:
        return node.service_builder(iox.ServiceName.new(name)).event().open_or_create()

    sub = service(job.inbound).subscriber_builder().create()
    pub = service(job.outbound).publisher_builder().initial_max_slice_len(size).create()
    notifier = None if job.polls else event(job.outbound).notifier_builder().create()
    listener = None if job.polls else event(job.inbound).listener_builder().create()
    loan = pub.loan_slice_uninit(size)

    # Raw addresses are its quickest way to the bytes, though they keep nothing alive.
    def send(head: bytes) -> None:
        nonlocal loan
        ctypes.memmove(loan.payload_ptr, head, HEAD)
        if body:
            ctypes.memmove(loan.payload_ptr + HEAD, body, len(body))
        loan.assume_init().send()
        if notifier:
            notifier.notify()
        loan = pub.loan_slice_uninit(size)

    def receive(head: bytes) -> bool:
        while (sample := sub.receive()) is None:
            if listener:
                listener.blocking_wait()
        return ctypes.string_at(sample.payload_ptr, HEAD) == head

    return Link(importlib.metadata.version("iceoryx2"), send, receive)


def queue_link(job: Job) -> Link:
    """A Queue joins only a parent and its child, so the driver forks an echo of its own."""
    import multiprocessing

    version = "Python " + sys.version.split()[0]
    if not job.driver:
        return Link(version, lambda head: None, lambda head: True)
    context = multiprocessing.get_context("fork")
    there, back = context.Queue(), context.Queue()
    frame = bytearray(job.size)
    body = bytearray(job.body)  # assigning any other type to a slice of frame would copy it twice
    echo_pid = int(Path(job.dir, "echo.pid").read_text())

    def write(head: bytes) -> bytearray:
        frame[:HEAD] = head
        if body:
            frame[HEAD:] = body
        return frame

    def echo() -> None:
        os.sched_setaffinity(0, os.sched_getaffinity(echo_pid))
        while True:
            back.put(write(there.get()[:HEAD]))

    context.Process(target=echo, daemon=True).start()

    return Link(version, lambda head: there.put(write(head)), lambda head: back.get()[:HEAD] == head)


def main() -> None:
    side, mode, size, directory, variant = sys.argv[1:]
    driver = side == "driver"
    job = Job(
        driver=driver,
        polls=mode == "poll",
        size=int(size),
        dir=directory,
        inbound=side,
        outbound="echo" if driver else "driver",
        body=os.urandom(int(size) - HEAD),
    )
    Path(directory, f"{side}.pid").write_text(str(os.getpid()))
    open_link = {"samepage": samepage_link, "iceoryx2": iceoryx2_link, "queue": queue_link}[variant]
    version, send, receive = open_link(job)
    print(version, flush=True)

    def round_trips(heads: list[bytes]) -> None:
        for head in heads:
            if driver:
                send(head)
            if not receive(head):
                sys.exit("a payload is wrong")
            if not driver:
                send(head)

    done = 0
    for line in sys.stdin:
        n = int(line)
        untimed = n // 16 + 1
        heads = [WORD.pack(done + i) * WORDS for i in range(untimed + n)]
        done += len(heads)
        first, timed = heads[:untimed], heads[untimed:]
        round_trips(first)
        start = time.monotonic_ns()
        round_trips(timed)
        print(time.monotonic_ns() - start, flush=True)


if __name__ == "__main__":
    main()
