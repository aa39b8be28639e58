"""Keep two commands from changing a course at once."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from grader.classroom.course.folder import Course
from grader.errors import LabError


@contextmanager
def one_at_a_time(course: Course) -> Iterator[None]:
    """Hold the course's lock, or raise LabError. It is freed however the process ends."""
    course.records.mkdir(mode=course.library.solutions.stat().st_mode & 0o7777, exist_ok=True)
    lock = FileLock(course.records / "lock", timeout=0, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise LabError("Grading is already running in this course. Wait for it to end.") from None
    try:
        yield
    finally:
        lock.release()
