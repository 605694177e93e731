"""Times handing a GPU tensor to PyTorch in another process, through samepage and through torch.multiprocessing.

Neither copies or touches the elements, so this is the time that the two hosts take: from
before the producer has a tensor to send until the consumer has had it as a torch.Tensor,
let go of it, and said so. It says so through samepage in both cases. The two take turns.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.multiprocessing

import samepage

SIZES = [mebibytes << 20 for mebibytes in (1, 4, 16, 64, 256)]
ROUNDS, EACH, SLOTS, TIMEOUT = 10, 50, 16, 120
MOST_OF_TORCHS, MOST_SPREAD = 0.5, 1.5


def consume(domain: str, queue: Any) -> None:
    with samepage.Session(domain) as session:
        tensors, answers = session.tensor_subscriber("tensors"), session.publisher("answers")

        def take_ours() -> int:
            with tensors.recv(TIMEOUT) as sample:
                return torch.from_dlpack(sample).numel()

        def take_theirs() -> int:
            tensor = queue.get(timeout=TIMEOUT)
            kept.setdefault(tensor.numel(), tensor)  # or PyTorch would map its memory afresh each time
            return int(tensor.numel())

        kept: dict[int, torch.Tensor] = {}
        for _ in range(ROUNDS * len(SIZES)):
            for take in take_ours, take_theirs:
                for _ in range(EACH):
                    answers.put(b"%d" % take())


def measure(domain: str) -> dict[tuple[str, int], float]:
    context = torch.multiprocessing.get_context("spawn")
    queue = context.Queue()
    with samepage.Session(domain) as session:
        answers = session.subscriber("answers")
        pub = session.tensor_publisher("tensors", slot_bytes=SIZES[-1], slots=SLOTS, memory=samepage.Memory.DEVICE)
        buffers = {size: torch.empty(size, dtype=torch.uint8, device="cuda") for size in SIZES}
        consumer = context.Process(target=consume, args=(domain, queue), daemon=True)
        consumer.start()
        pub.wait_subscribers(1, TIMEOUT)

        ways: dict[str, Callable[[int], object]] = {
            "samepage": lambda size: pub.write([size], "uint8", torch.from_dlpack, timeout=TIMEOUT),
            "torch": lambda size: queue.put(buffers[size]),
        }
        times: dict[tuple[str, int], list[int]] = {}
        for size in SIZES * ROUNDS:
            for way, send in ways.items():
                for _ in range(EACH):
                    began = time.perf_counter_ns()
                    send(size)
                    with answers.recv(TIMEOUT) as answer:
                        times.setdefault((way, size), []).append(time.perf_counter_ns() - began)
                        if int(answer.read()) != size:
                            raise SystemExit(f"FAIL: {way} delivered a tensor of the wrong size")
        consumer.join(TIMEOUT)
    return {case: statistics.median(all_of_it) / 1000 for case, all_of_it in times.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as domain:
        micros = measure(domain)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; medians of {ROUNDS * EACH}")
    print("| size | samepage | torch.multiprocessing | ratio |\n|---|---|---|---|")
    for size in SIZES:
        ours, theirs = micros["samepage", size], micros["torch", size]
        print(f"| {size >> 20} MiB | {ours:.1f} µs | {theirs:.1f} µs | {ours / theirs:.2f} |")

    ratio = max(micros["samepage", size] / micros["torch", size] for size in SIZES)
    spread = max(micros["samepage", size] for size in SIZES) / min(micros["samepage", size] for size in SIZES)
    print(f"worst ratio {ratio:.2f}, of at most {MOST_OF_TORCHS}; slowest size {spread:.2f} times the quickest")
    if ratio > MOST_OF_TORCHS or spread > MOST_SPREAD:
        raise SystemExit("FAIL: the hand-over must take at most half of PyTorch's time, and be flat in size")


if __name__ == "__main__":
    main()
