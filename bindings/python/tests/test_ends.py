import pytest
from conftest import TIMEOUT

import samepage


@pytest.mark.parametrize("kind", ["subscriber", "tensor_subscriber"])
def test_loop_raises_for_a_killed_publisher_though_another_remains(session, python, kind):
    sub = getattr(session, kind)("a", queue=samepage.FIFO(8), publishers=3)
    survivor = session.tensor_publisher("a", slot_bytes=8)
    python("""
        publisher = samepage.Session().tensor_publisher("a", slot_bytes=8)
        publisher.put([1])
        os.kill(os.getpid(), 9)
    """).wait(TIMEOUT)
    with pytest.raises(samepage.EndError) as end:
        for _ in sub:
            pass
    assert (end.value.cause, end.value.remaining) == (samepage.Cause.DIED, 2)

    survivor.put([2])
    survivor.end()
    loop = iter(sub)
    next(loop)
    python("""
        publisher = samepage.Session().tensor_publisher("a", slot_bytes=8)
        publisher.put([3])
        publisher.end()
    """)
    assert len(list(loop)) == 1  # from the slow starter


def test_loop_does_not_end_quietly_after_a_publisher_only_closed(session):
    sub = session.subscriber("a", report_ends=True)
    first, second = session.publisher("a"), session.publisher("a")
    first.close()
    second.put(b"")
    with pytest.raises(samepage.EndError) as end:
        for _ in sub:
            second.end()
    assert (end.value.cause, end.value.remaining) == (samepage.Cause.CLOSED, 0)
