"""Grading where a job can't be a fork: on Apple silicon, and in a venv on Windows."""

import os
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest

from courses import Classroom, wait_for
from grader.checking.keys import RecordedKey, ShippedKey
from grader.reading.program import Program
from grader.scoring.scorer import Scorer
from grader.workers.packed_job import Script, StartMethod
from grader.workers.runner import Aborted, Runner
from grader.workers.worker_folder import WorkerFolder
from notebook_edits import Draft, solved
from recordings import error_or_output

pytestmark = pytest.mark.slow


# Each is a `sitecustomize`, which every Python that starts runs first.
CONDITIONS = {
    "accelerator": """
from torch.utils import backend_registration
backend_registration._setup_privateuseone_for_python_backend()
""",
    # No fork, a `python` that only launches the real one, and an argv that names the base Python.
    "windows venv": """
import os, sys
sys.executable = os.path.join(os.path.dirname(__file__), "launcher")
sys.orig_argv[0] = sys._base_executable
del os.fork
""",
}


def imitate(condition, folder):
    (folder / "sitecustomize.py").write_text(CONDITIONS[condition])
    (folder / "launcher").write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    (folder / "launcher").chmod(0o755)
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


@pytest.fixture(scope="module", params=CONDITIONS)
def spawning(request, tmp_path_factory):
    """A runner under each condition."""
    folder = imitate(request.param, tmp_path_factory.mktemp("张 三"))
    with Runner(time_limit=10) as runner:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", folder)
            runner.pool.warm_up(1)
        yield runner


@pytest.fixture
def attempt(library, spawning):
    """Runs code as an owner's answer. Returns its error, or else what it printed."""
    lesson = library.lesson("1")

    def run(code, owner, hidden=False):
        key = RecordedKey(library, lesson, 1, spawning.run) if hidden else ShippedKey(lesson)
        source = f"import os, sys, time\n{code}\ndef softmax(x, dim=-1): return x"
        job = replace(key.job(Program("softmax", source), ()), owner=owner)
        return error_or_output(spawning.run(job))

    return run


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_job_is_a_fork_where_that_is_safe(runner):
    runner.probe()
    assert runner.pool.start_method is StartMethod.FORK


def test_the_marks_and_the_words_are_a_forks(library, runner, spawning, tmp_path):
    """The first answer spoils torch for whatever runs after it in the same process."""
    draft = Draft().replace("softmax", "def softmax", "math.sqrt = abs\ndef softmax")
    draft.replace("softmax", "return exp /", "torch.set_default_dtype(torch.half); return exp /")
    path = draft.replace("attention", "@ v", "@ k").save(tmp_path)
    forked, spawned = (Scorer(library, r.run, "s").score(path) for r in (runner, spawning))
    assert spawning.pool.start_method is StartMethod.SPAWN
    assert spawned.as_dict() == forked.as_dict()
    assert spawned.verdicts["SelfAttention"].passed
    assert "you average the keys" in spawned.verdicts["attention"].diagnosis


def test_torch_is_loaded_once_for_a_notebook(library, spawning):
    pids = set()

    def run(job):
        recording = spawning.run(job)
        worker = psutil.Process(next(iter(spawning.pool._all))._process.pid)
        pids.add(max(worker.children(recursive=True), key=psutil.Process.create_time).pid)
        return recording

    assert Scorer(library, run, None).score(library.worked_notebook(library.lesson("8"))).passed
    assert len(pids) == 1


def test_torchs_compiler_is_loaded_only_for_code_that_uses_it(attempt):
    loaded = "print('torch._dynamo.eval_frame' in sys.modules)"
    step = "w = torch.ones(1, requires_grad=True); w.sum().backward(); torch.optim.Adam([w]).step()"
    assert attempt(f"{step}; {loaded}", "eve") == "False"
    assert (
        attempt(f"assert torch.compile(torch.abs)(-torch.ones(1)) == 1; {loaded}", "eve") == "True"
    )


def test_only_one_owners_jobs_share_an_interpreter(attempt):
    pid = "print(os.getpid())"
    adas = attempt(f"open('note', 'w'); sys.note = 1; {pid}", "ada")
    assert attempt(f"assert not os.listdir(); {pid}", "ada") == adas
    with_hidden_tests = attempt(pid, "ada", hidden=True)
    assert with_hidden_tests != adas
    assert attempt("print(hasattr(sys, 'note'), os.listdir())", "bo") == "False []"
    assert is_gone(int(adas))
    assert is_gone(int(with_hidden_tests))


def test_an_interpreter_is_confined_for_every_job(attempt, library):
    hidden = library.solutions / "01_attention" / "test_hidden.py"
    for code in (
        f"open({str(hidden)!r})",
        "open('../result', 'w')",
        "import socket; socket.socket()",
    ):
        assert "PermissionError" in attempt(code, "cy")


def test_an_endless_loop_is_stopped_and_leaves_no_process(attempt, spawning, monkeypatch):
    pid = int(attempt("print(os.getpid())", "di"))
    monkeypatch.setattr(spawning, "time_limit", 0.5)
    with pytest.raises(Aborted, match="time limit of 0.5"):
        attempt("while True: pass", "di")
    wait_for(lambda: is_gone(pid))


def test_an_instructors_cells_never_share_an_interpreter(spawning):
    script = Script(("import sys; print(hasattr(sys, 'note')); sys.note = 1",))
    for _ in range(2):
        assert spawning.run_script(script, {}, 30)[0][0]["text"] == "False\n"


def test_a_class_is_graded_with_nothing_shared(spawning, tmp_path):
    room = Classroom(tmp_path / "course", spawning)
    mark = "import sys; assert not hasattr(sys, 'seen') or sys.seen == {0!r}; sys.seen = {0!r}"
    for student in ("ada", "bo"):
        body = f"{mark.format(student)}; return exp /"
        room.hand_in(student, solved().replace("softmax", "return exp /", body))
    assert [entry.after for entry in room.grade().rows] == [12, 12]


def test_a_killed_command_leaves_no_process(tmp_path):
    loop = "def softmax(x, dim=-1):\n    open('begun', 'w')\n    while True: pass"
    path = Draft().write("softmax", loop).save(tmp_path)
    settings = {"PYTHONPATH": imitate("windows venv", tmp_path), "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-m", "grader", "check", "--time-limit", "600", path]
    with subprocess.Popen(command, env=os.environ | settings) as check:
        wait_for(lambda: list(tmp_path.glob("attnlab-*/scratch/begun")))
        started = psutil.Process(check.pid).children(recursive=True)
        check.kill()
    wait_for(lambda: all(is_gone(process.pid) for process in started))
    assert list(tmp_path.glob("attnlab-*")) == []


def test_a_worker_whose_scratch_folder_cannot_be_emptied_is_not_used_again(monkeypatch):
    """Windows won't remove a file that is open, and the next student would find it."""
    folders = []
    monkeypatch.setattr(
        WorkerFolder, "clear", lambda worker_folder: folders.append(worker_folder.path)
    )
    with Runner() as runner:
        runner.probe()
        assert not folders[0].exists()
