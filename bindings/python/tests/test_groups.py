import asyncio
import contextlib

import pytest
from conftest import TIMEOUT

import samepage


def test_job_of_a_killed_worker_goes_to_the_next(session, python):
    pub = session.publisher("jobs", require_group="workers")
    with pytest.raises(samepage.FullError):
        pub.put(b"job", timeout=0)
    worker = python("""
        for job in samepage.Session().subscriber("jobs", group="workers", queue=samepage.FIFO(4)):
            input(f"{bytes(job.payload)} {job.redelivered}\\n")
    """)
    assert pub.put(b"job", timeout=TIMEOUT) == 1
    assert worker.line() == "b'job' False"
    worker.kill()
    sub = session.subscriber("jobs", group="workers", queue=samepage.FIFO(4))
    with sub.recv(TIMEOUT) as job:
        assert job.payload == b"job" and job.redelivered
        with pytest.raises(TimeoutError):
            pub.flush(0.01)
    pub.flush(TIMEOUT)
    assert (pub.stats().redelivered, pub.stats().dropped) == (1, 0)


@pytest.fixture
def crew(session):
    """A member with the default queue, and a publisher that has given it one job."""
    member, pub = session.subscriber("jobs", group="crew"), session.publisher("jobs")
    pub.put(b"job")
    return member, pub


def leave_by_break(member):
    for _ in member:
        break


def leave_by_exception(member):
    with contextlib.suppress(ZeroDivisionError):
        for _ in member:
            raise ZeroDivisionError


def leave_with_by_exception(member):
    with contextlib.suppress(ZeroDivisionError), member.recv() as job:
        view = job.payload
        raise ZeroDivisionError
    return view


def leave_async_by_break(member):
    async def work():
        async for _ in member:
            break

    asyncio.run(work())


def leave_by_dropping(member):
    member.recv()


def leave_by_forfeit(member):
    member.recv().forfeit()


@pytest.mark.parametrize(
    "leave",
    [
        leave_by_break,
        leave_by_exception,
        leave_with_by_exception,
        leave_async_by_break,
        leave_by_dropping,
        leave_by_forfeit,
    ],
)
def test_a_job_that_is_not_finished_comes_again(crew, leave):
    member, pub = crew
    view = leave(member)
    with member.recv(TIMEOUT) as job:
        assert job.redelivered and job.read() == b"job"
    pub.flush(TIMEOUT)
    assert view in (None, b"job")


def test_an_iterator_that_outlives_a_failed_loop_does_not_finish_its_job(crew):
    member, _ = crew
    jobs = iter(member)
    with contextlib.suppress(ValueError):
        for _ in jobs:
            raise ValueError
    job = member.recv(TIMEOUT)
    assert job.redelivered and job.read() == b"job"


def test_release_before_break_finishes_a_job(crew):
    member, pub = crew
    for job in member:
        job.release()
        break
    pub.flush(TIMEOUT)
    assert member.try_recv() is None and pub.stats().redelivered == 0


def test_a_view_that_outlives_its_job_does_not_hold_up_flush(crew):
    member, pub = crew
    member.drain()
    for job in member:
        view = job.payload
    pub.flush(TIMEOUT)
    pub.put(b"new")
    assert view == b"job"
