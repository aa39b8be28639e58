import os
import sys
from pathlib import Path

import pytest
import torch

from courses import attnlab
from grader.classroom.course.folder import Course
from grader.lessons.library import installed
from grader.workers.runner import Runner

torch.set_num_threads(1)  # the suite runs in several processes


@pytest.fixture(scope="session")
def library():
    return installed()


@pytest.fixture(scope="session")
def reference(library):
    """The reference solution of an exercise, by name."""

    def load(name):
        lesson = next(lesson for lesson in library.lessons.values() if name in lesson.code_names)
        return library.reference(lesson, name).load()

    return load


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keep Jupyter's, nbgrader's and our own per-user files out of the real home folder."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_CONFIG_HOME", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp(name)))
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True)
def outside_nbgrader(monkeypatch):
    """nbgrader leaves this set after a failure in this process, and nothing would train."""
    monkeypatch.delenv("NBGRADER_EXECUTION", raising=False)


@pytest.fixture(scope="session")
def runner():
    """Shared, since each worker spends seconds loading torch."""
    with Runner(time_limit=3) as runner:
        yield runner


@pytest.fixture
def attnlab_in(runner, monkeypatch):
    """Goes to a folder, and returns the command, run in this process and on the shared worker."""

    def go_to(folder):
        monkeypatch.chdir(folder)
        monkeypatch.setattr(Course, "runner", lambda *_: runner)
        monkeypatch.setattr(runner, "close", lambda: None)
        return attnlab

    return go_to
