"""What a lesson's first cell sets up."""

from grader.student import session
from grader.student.syntax_errors import watch_for_syntax_errors


def start_lesson(name: str) -> None:
    """Tell `check`, `ready` and `earlier` which lesson this notebook is."""
    session.start_lesson(name)
    watch_for_syntax_errors()
