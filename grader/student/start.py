"""What a lesson's first cell calls."""

from grader.host import in_kernel, under_validate
from grader.student import session
from grader.student.validate import watch_cells


def start_lesson(name: str) -> None:
    """Tell `check`, `ready` and `earlier` which lesson this notebook is."""
    session.start_lesson(name)
    if under_validate() and in_kernel():
        started = session.current_session()
        watch_cells(started.library, started.lesson)
