"""Checks that PyTorch, and CuPy if it is installed, use samepage's GPU memory in place and in order."""

import contextlib
import importlib.util
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

import samepage
from samepage import Memory

KEY, WORDS, TIMEOUT = "cam/front", 4096, 60  # the first two as in the Go producer
HALF_A_SECOND = 1_000_000_000  # in a GPU's cycles


def expect(what: str, holds: object) -> None:
    if not holds:
        raise SystemExit(f"FAIL: {what}")
    print("ok:", what)


def words_of(tensor: torch.Tensor) -> set[int]:
    return set(tensor.view(torch.int32).tolist())


def outcome(sample: samepage.TensorSample) -> str:
    try:
        sample.sync(0)
    except TimeoutError:
        return "pending"
    except samepage.AbandonedError:
        return "abandoned"
    return "written"


@contextlib.contextmanager
def go_producer(domain: str) -> Iterator[tuple[Callable[..., None], Callable[[], None]]]:
    """Yield a way to give commands to the producer of cuda.test, and a way to kill it."""
    command = [str(Path(__file__).with_name("cuda.test")), domain, str(int(Memory.DEVICE)), "4", str(4 * WORDS)]
    env = os.environ | {"SAMEPAGE_TEST_ROLE": "producer"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env) as child:

        def do(*commands: str) -> None:
            for line in commands:
                if line:
                    print(line, file=child.stdin, flush=True)
                if not child.stdout or child.stdout.readline() != "done\n":
                    raise SystemExit(f"FAIL: the producer did not do {line!r}")

        try:
            do("")
            yield do, child.kill
        finally:
            child.kill()


def go_to_pytorch(session: samepage.Session, domain: str) -> None:
    with session.tensor_subscriber(KEY) as sub, go_producer(domain) as (do, kill):
        do("emit 1")
        with sub.recv(TIMEOUT) as sample:  # maps the pool and loads the kernels, which may wait for streams
            expect("a frame from Go reaches PyTorch", words_of(torch.from_dlpack(sample).clone()) == {1})

        do("hold", "emit 2")
        with sub.recv(TIMEOUT) as sample:
            allocated = torch.cuda.memory_allocated()
            view = torch.from_dlpack(sample)
            expect("PyTorch allocates nothing for it", view.is_cuda and torch.cuda.memory_allocated() == allocated)
            copied = view.clone()
            expect("the host goes on while it is unwritten", outcome(sample) == "pending")
            expect("PyTorch's stream waits", not torch.cuda.current_stream().query())
            do("go")
            expect("and then reads it whole", words_of(copied) == {2} and outcome(sample) == "written")
        do("scribble 3")
        expect("the tensor is the very memory that Go writes", words_of(view) == {3})

        do("hold", "emit 4")
        with sub.recv(TIMEOUT) as sample:
            copied = torch.from_dlpack(sample).clone()
            kill()
            torch.cuda.current_stream().synchronize()
            expect("a killed producer frees the stream, and its frame is marked", outcome(sample) == "abandoned")
        expect("its finished frames last", words_of(view) == {3})


def pytorch_as_producer(session: samepage.Session) -> None:
    writing, reading = torch.cuda.Stream(), torch.cuda.Stream()
    for memory in Memory:
        key = f"from-pytorch/{memory.name}"
        with session.tensor_publisher(key, slot_bytes=4 * WORDS, memory=memory) as pub:
            sub = session.tensor_subscriber(key)
            for word, delay in (1, 0), (2, HALF_A_SECOND):
                with torch.cuda.stream(writing):
                    torch.cuda._sleep(delay)
                    source = torch.full([WORDS], word, dtype=torch.int32, device="cuda")
                    pub.put(source, stream=writing)
                    source.zero_()
                with sub.recv(TIMEOUT) as sample, torch.cuda.stream(reading):
                    if delay and memory != Memory.HOST:
                        expect(f"put to {memory.name} does not wait", outcome(sample) == "pending")
                    expect(f"put to {memory.name} is in order", words_of(torch.from_dlpack(sample)) == {word})
            if memory == Memory.DEVICE:
                with torch.cuda.stream(writing):
                    torch.cuda._sleep(HALF_A_SECOND)
                    pub.write([WORDS], torch.int32, lambda slot: torch.from_dlpack(slot).fill_(3))
                with sub.recv(TIMEOUT) as sample, torch.cuda.stream(reading):
                    expect("PyTorch fills a loan in place", words_of(torch.from_dlpack(sample)) == {3})


def cupy_on_both_sides(session: samepage.Session) -> None:
    import cupy

    with session.tensor_publisher("cupy", slot_bytes=4 * WORDS, memory=Memory.DEVICE) as pub:
        sub = session.tensor_subscriber("cupy")
        with cupy.cuda.Stream(non_blocking=True) as stream:
            pub.write([WORDS], "int32", lambda slot: cupy.from_dlpack(slot).fill(5))
            pub.put(cupy.full(WORDS, 6, "int32"), stream=stream)
        for word in 5, 6:
            with sub.recv(TIMEOUT) as sample:
                ours, theirs = cupy.from_dlpack(sample), torch.from_dlpack(sample)
                expect("CuPy and PyTorch have one address", ours.data.ptr == theirs.data_ptr())
                expect("CuPy reads what CuPy wrote", set(ours.tolist()) == {word})


def main() -> None:
    with tempfile.TemporaryDirectory() as domain, samepage.Session(domain) as session:
        go_to_pytorch(session, domain)
        pytorch_as_producer(session)
        if importlib.util.find_spec("cupy"):
            cupy_on_both_sides(session)
        else:
            print("skipped: CuPy is not installed")


if __name__ == "__main__":
    main()
