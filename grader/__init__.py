"""Attention Lab: what a lesson imports."""

from grader.student.check import check, ready
from grader.student.earlier import earlier
from grader.student.start import start_lesson

__all__ = ["check", "earlier", "ready", "start_lesson"]
