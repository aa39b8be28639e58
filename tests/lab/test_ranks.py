"""Real processes. Each imports torch, so a test starts as few as it can."""

import os
import subprocess
import sys
import time

import nbformat
import psutil
import pytest
import torch
from nbclient import NotebookClient

from grader.errors import LabError
from grader.lab import ranks
from grader.lab.ranks import run_on_ranks

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def nothing_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before
    assert list(tmp_path.glob("attnlab-ranks-*")) == []


def test_ranks_add_their_tensors_over_loopback_alone(capsys):
    def work(rank, world_size, all_reduce, x):
        print("hello from", rank, "of", world_size)
        own = (rank + 1) * x.T
        total = all_reduce(own)
        hosts = {socket.laddr.ip for socket in psutil.Process().net_connections()}
        return os.getpid(), own, total, hosts

    x = torch.arange(6.0).view(2, 3)
    results = run_on_ranks(work, x)
    assert len({os.getpid(), *(result[0] for result in results)}) == 3
    for rank, (_, own, total, hosts) in enumerate(results):
        assert torch.equal(own, (rank + 1) * x.T)
        assert torch.equal(total, 3 * x.T)
        assert hosts == {"127.0.0.1"}
    assert "[rank 1] hello from 1 of 2" in capsys.readouterr().out


def test_a_kernel_is_shown_the_line_at_which_one_rank_fails(tmp_path):
    cells = [
        "import xml.dom.minidom\nfrom fractions import Fraction as Ratio\nimport torch",
        "def helper(rank):\n    xml.dom.minidom.Document()\n    return Ratio(1, 1 - rank)",
        "def work(rank, world_size, all_reduce):\n    helper(rank)\n    all_reduce(torch.ones(1))",
        "from grader.lab.ranks import run_on_ranks\nrun_on_ranks(work)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    resources = {"metadata": {"path": str(tmp_path)}}
    NotebookClient(notebook, timeout=300, allow_errors=True, resources=resources).execute()
    (error,) = notebook.cells[-1].outputs
    assert error.ename == "LabError"
    assert error.evalue.startswith("Rank 1 failed")
    assert "return Ratio(1, 1 - rank)" in error.evalue
    assert "ZeroDivisionError" in error.evalue


def test_a_rank_that_waits_for_ever_is_stopped():
    def work(rank, world_size, all_reduce):
        return all_reduce(torch.ones(1)) if rank else None

    with pytest.raises(LabError, match=r"(?s)Rank 1 had not finished after 2 s.*torch.ones\(1\)"):
        run_on_ranks(work, timeout=2)


def test_a_rank_that_dies_is_reported():
    with pytest.raises(LabError, match="Rank 0 ended early, with exit code 3"):
        run_on_ranks(lambda *_: os._exit(3), world_size=1)


def test_ranks_that_never_answer_are_stopped(monkeypatch):
    monkeypatch.setattr(ranks, "START_SECONDS", 0)
    with pytest.raises(LabError, match="no answer in 0.01 s"):
        run_on_ranks(lambda *_: None, timeout=0.01)


def test_a_world_needs_a_rank():
    with pytest.raises(LabError, match="at least 1"):
        run_on_ranks(print, world_size=0)


def test_a_rank_ends_when_its_script_is_killed(tmp_path):
    script, started = tmp_path / "script.py", tmp_path / "started"
    script.write_text(
        "import pathlib, time\n"
        "from grader.lab.ranks import run_on_ranks\n"
        f"def work(*_): pathlib.Path({str(started)!r}).touch(); time.sleep(600)\n"
        "run_on_ranks(work, world_size=1, timeout=600)\n"
    )
    (scratch := tmp_path / "scratch").mkdir()
    settings = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen([sys.executable, script], env=settings) as parent:
        try:
            while not started.exists() and parent.poll() is None:
                time.sleep(0.05)
            (rank,) = psutil.Process(parent.pid).children()
        finally:
            parent.kill()
    deadline = time.monotonic() + 30
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if rank.status() == psutil.STATUS_ZOMBIE:  # ended, but nobody has collected it
                raise psutil.ZombieProcess(rank.pid)
            time.sleep(0.05)


def test_the_ranks_meet_in_a_folder_that_is_not_ascii(tmp_path, monkeypatch):
    """On Windows, torch's store opens its file through an interface that takes only ASCII."""
    (tmp_path / "sitecustomize.py").write_text(
        "import torch.distributed as d; real = d.FileStore\n"
        "d.FileStore = lambda path, size: real(path.encode('ascii').decode(), size)"
    )
    (folder := tmp_path / "张 三").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    assert run_on_ranks(lambda rank, size, all_reduce: all_reduce(torch.ones(1)).item()) == [2, 2]
