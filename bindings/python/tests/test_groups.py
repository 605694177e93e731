import pytest
from conftest import PATIENCE

import samepage


def test_job_of_a_killed_worker_goes_to_the_next(session, python):
    pub = session.publisher("jobs", require_group="workers")
    with pytest.raises(samepage.FullError):
        pub.put(b"job", timeout=0)
    worker = python("""
        for job in samepage.Session().subscriber("jobs", group="workers", queue=samepage.FIFO(4)):
            input(f"{bytes(job.payload)} {job.redelivered}\\n")
    """)
    assert pub.put(b"job", timeout=PATIENCE) == 1
    assert worker.line() == "b'job' False"
    worker.kill()
    sub = session.subscriber("jobs", group="workers", queue=samepage.FIFO(4))
    with sub.recv(PATIENCE) as job:
        assert job.payload == b"job" and job.redelivered
        with pytest.raises(TimeoutError):
            pub.flush(0.01)
    pub.flush(PATIENCE)
    assert (pub.stats().redelivered, pub.stats().dropped) == (1, 0)
