"""Python's side of test_languages.py."""

import sys

import numpy as np

import samepage

COUNT, SLOT = 200, 4096


def pattern(i):
    return bytes([i]) * (i * 37 % SLOT)


def elements(i):
    return np.arange(i, i + 6, dtype="float32").reshape(2, 3)


def send(pub, put):
    pub.wait_subscribers()
    for i in range(COUNT):
        put(i)
    input("sent\n")
    pub.end()


def receive(sub, check):
    count, cause = 0, samepage.Cause.ENDED
    try:
        for sample in sub:
            check(count, sample)
            count += 1
    except samepage.EndError as end:
        cause = end.cause
    print(count, cause.name.lower())


def check_bytes(i, sample):
    assert (sample.key, sample.encoding, sample.attachment) == ("test/bytes", "pattern", bytes([i]))
    assert sample.payload == pattern(i)
    if role == "hold":
        input("holding\n")


def check_tensor(i, sample):
    assert sample.frame_id == i
    np.testing.assert_array_equal(np.asarray(sample), elements(i), strict=True)


role = sys.argv[1]
with samepage.Session() as session:
    if role == "publish":
        pub = session.publisher("test/bytes", slots=4, slot_bytes=SLOT, encoding="pattern")
        send(pub, lambda i: pub.put(pattern(i), attachment=bytes([i])))
    elif role == "emit":
        pub = session.tensor_publisher("test/tensor", slot_bytes=24)
        send(pub, lambda i: pub.put(elements(i), frame_id=i))
    elif role == "take":
        receive(session.tensor_subscriber("test/*"), check_tensor)
    else:
        receive(session.subscriber("test/*", queue=samepage.FIFO(2), report_ends=True), check_bytes)
