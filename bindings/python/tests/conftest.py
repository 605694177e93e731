import subprocess
import sys
import textwrap

import pytest

import samepage

TIMEOUT = 60


@pytest.fixture(autouse=True)
def domain(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMEPAGE_DIR", str(tmp_path / "domain"))
    return tmp_path / "domain"


@pytest.fixture
def session():
    with samepage.Session() as s:
        yield s


class Child(subprocess.Popen):
    def line(self):
        return self.stdout.readline().strip()

    def tell(self):
        print(file=self.stdin, flush=True)

    def finish(self):
        assert self.wait(TIMEOUT) == 0


@pytest.fixture
def start():
    """Start a command that ends with the test."""
    children = []

    def start(*command, **options):
        children.append(Child(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options))
        return children[-1]

    yield start
    for child in children:
        with child:
            child.kill()


@pytest.fixture
def python(start):
    """Start a script that has the usual modules."""
    return lambda script, **options: start(
        sys.executable, "-uc", "import os, signal, sys, samepage\n" + textwrap.dedent(script), **options
    )
