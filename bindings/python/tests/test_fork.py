import pickle

import pytest
from conftest import TIMEOUT

import samepage


def test_import_starts_nothing_so_forked_children_work(python):
    python("""
        import multiprocessing
        assert len(os.listdir("/proc/self/task")) == 1 and "libsamepage" not in open("/proc/self/maps").read()
        def work():
            with samepage.Session() as s, s.subscriber("a"):
                assert s.put("a", b"") == 1
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        child.join()
        sys.exit(child.exitcode)
    """).finish()


def test_child_fails_at_once_and_frees_nothing(python):
    python("""
        s = samepage.Session()
        sub, pub = s.subscriber("a"), s.publisher("a", slots=1, slot_bytes=8)
        pub.put(b"held")
        sample = sub.recv()
        if os.fork() == 0:
            for call in samepage.Session, sub.recv, lambda: pub.put(b""):
                try:
                    call()
                    os._exit(1)
                except samepage.ForkedError as error:
                    assert "spawn" in str(error)
            sample.release()
            s.close()
            sys.exit()
        assert os.wait()[1] == 0
        assert sub.stats().held == 1 and pub.stats().bytes_in_use > 0
        sample.release()
        assert samepage.Session().put("a", b"") == 1 and pub.put(b"") == 1
    """).finish()


def test_child_does_not_keep_a_dead_parent_alive(session, python, domain):
    sub = session.subscriber("out", report_ends=True)
    pub = session.publisher("in", slots=1, slot_bytes=8)
    parent = python("""
        import socket
        s = samepage.Session()
        sub, pub = s.subscriber("in"), s.publisher("out")
        pub.put(b"")
        held = sub.recv()
        own = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        if os.fork() == 0:
            input("forked\\n")
            print(own[0].send(b"the child keeps its own descriptors"))
            os._exit(0)
        signal.pause()
    """)
    sub.recv(TIMEOUT).release()
    pub.put(b"1")
    assert parent.line() == "forked"
    parent.kill()
    parent.wait()
    with pytest.raises(samepage.EndError) as end:
        sub.recv(TIMEOUT)
    assert end.value.cause == samepage.Cause.DIED
    assert pub.put(b"2", timeout=TIMEOUT) == 0
    samepage.Session().close()  # which sweeps
    assert len(list(domain.iterdir())) == 1
    parent.tell()
    assert parent.line() == "35"


def test_handles_cannot_be_sent_to_a_spawned_child(session: samepage.Session) -> None:
    for handle in session, session.publisher("a"), session.subscriber("a"), session.client("a"), session.server("a"):
        with pytest.raises(TypeError, match="its own Session"):
            pickle.dumps(handle)


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_siblings_are_told_apart(session, python, tmp_path, method):
    sub = session.subscriber("a", queue=samepage.FIFO(1), publishers=6)
    (tmp_path / "worker.py").write_text(
        "import samepage\n"
        "def work():\n"
        "    publisher = samepage.Session().publisher('a')\n"
        "    publisher.put(b'')\n"
        "    publisher.end()\n"
    )
    parent = python(
        f"""
        import multiprocessing, worker
        for _ in range(2):  # at once, and as replacements
            children = [multiprocessing.get_context({method!r}).Process(target=worker.work) for _ in range(3)]
            for child in children:
                child.start()
            for child in children:
                child.join()
                assert child.exitcode == 0
        """,
        cwd=tmp_path,
    )
    parent.finish()
    assert len({sample.source for sample in sub}) == 6


def test_inherited_views_keep_their_bytes(python):
    python("""
        import numpy as np
        s = samepage.Session()
        sub, pub = s.subscriber("a"), s.publisher("a", slots=2, slot_bytes=8192)
        pub.put(b"1" * 5000, attachment=b"first")
        sample, loan = sub.recv(), pub.loan(4)
        view, array, writable = sample.payload, np.asarray(sample), loan.payload
        writable[:] = b"mine"
        reader, writer = os.pipe()
        if os.fork() == 0:
            os.read(reader, 1)
            assert bytes(view) == array.tobytes() == sample.read() == b"1" * 5000 and sample.attachment == b"first"
            assert bytes(writable) == b"mine"
            writable[:] = b"evil"
            if os.fork() == 0:
                os._exit(bytes(view) != b"1" * 5000)
            assert "memfd:samepage" not in open("/proc/self/maps").read()
            os._exit(os.wait()[1] != 0)
        del view, array, writable
        sample.release()
        loan.publish()
        published = sub.recv()
        pub.put(b"2" * 5000, attachment=b"later")
        os.write(writer, b"x")
        assert os.wait()[1] == 0 and published.read() == b"mine"
    """).finish()
