import shutil

import pytest

from colab_machine import Colab, python_without_attention_lab
from grader.student.workspace import copy_lessons


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    return python_without_attention_lab(tmp_path_factory.mktemp("python"))


@pytest.fixture
def colab(bare_python, tmp_path):
    return Colab(bare_python, tmp_path / "colab")


@pytest.fixture
def home(library, tmp_path, monkeypatch):
    """A student's folder, in which every lesson is worked."""
    work = tmp_path / "home" / "work"
    copy_lessons(library, work)
    for lesson in library.lessons.values():
        shutil.copy(library.worked_notebook(lesson), work / lesson.name)
    monkeypatch.chdir(work.parent)
    return work.parent
