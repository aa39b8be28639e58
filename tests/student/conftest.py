import linecache
from itertools import count

import pytest

from grader.lessons.library import Library
from grader.reading.answers import PRELUDE
from grader.student import session
from grader.student.workspace import copy_lessons

_cells = count()


class Kernel(dict):
    """A notebook's globals."""

    def run(self, source):
        """Run a cell, and return the value of its last line."""
        *body, last = source.strip().split("\n")
        filename = f"<cell {next(_cells)}>"
        linecache.cache[filename] = (0, None, [f"{line}\n" for line in body], filename)
        exec(compile("\n".join(body), filename, "exec"), self)
        return eval(last, self)


@pytest.fixture
def open_lesson(library, tmp_path, monkeypatch):
    """Start a lesson in a student's folder, with or without the solutions installed."""

    def start(name, solutions=True):
        copy_lessons(library, tmp_path)
        lesson = library.lesson(name)
        monkeypatch.chdir(tmp_path / lesson.name)
        monkeypatch.setattr(session, "_session", None)
        if not solutions:
            kit = Library(library.notebooks, tmp_path / "absent")
            monkeypatch.setattr(session, "installed", lambda: kit)
        kernel = Kernel(__name__="__main__")
        kernel.run(f"{PRELUDE}from grader import *\nstart_lesson({lesson.name!r})")
        return kernel

    return start
