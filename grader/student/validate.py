"""How a lesson behaves under nbgrader's Validate.

Validate runs every cell, for up to 30 s each. It quotes the stderr of each test cell that has any.
If none has, it says "Success!", in words that nothing can change.
"""

import sys
import textwrap
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from grader.diagnosis.display import as_text
from grader.diagnosis.verdict import Verdict, VerdictKind, waiting
from grader.lessons.lesson import QUIZ, Exercise, Lesson
from grader.lessons.library import Library
from grader.reading.notebook import Cell
from grader.student.time_limit import Stopped, run_limited
from grader.student.undefined import StandIns
from grader.student.written_answer import PLACEHOLDER, blank_cells

TIME_LIMIT_S = 10
WIDTH = 36  # its dialog wraps no line, and a screen of 390 px has room for this many characters

_stopped: set[str] = set()  # Validate's kernel runs one notebook, once


def watch_cells(library: Library, lesson: Lesson) -> None:
    """From here on, a check can say why its exercise is not defined."""
    shell = sys.modules["IPython"].get_ipython()
    stand_ins = StandIns(lesson.exercises, library.parts_before(lesson), shell.user_ns)

    def after_cell(result: Any) -> None:
        stand_ins.after_cell(result.info.raw_cell, result.error_before_exec or result.error_in_exec)

    shell.events.register("post_run_cell", after_cell)


def in_time(exercise: Exercise, parts: Collection[str], test: Callable[[], Verdict]) -> Verdict:
    """The verdict of `test`, or that it was stopped. A part that was stopped is not run again."""
    for part in parts:
        if part in _stopped:
            return waiting(exercise, part)
    try:
        return run_limited(test, TIME_LIMIT_S)
    except Stopped as stopped:
        _stopped.add(exercise.name)
        explanation = (
            f"Its tests were stopped after {stopped.seconds:.0f} seconds. "
            "Look for a loop that never ends, or a huge tensor."
        )
        if not stopped.by_limit:
            explanation += " If the machine is busy, validate again later."
        return Verdict(exercise, VerdictKind.ERROR, explanation=explanation)


def report(verdict: Verdict, lesson: Lesson | None, saved: Sequence[Cell]) -> None:
    """Print what Validate should show for this check. `saved` is the lesson's notebook."""
    messages = []
    if lesson and _is_last_check(verdict.exercise, lesson, saved) and _has_unseen_blank(saved):
        messages.append(
            f"written answer: blank\n  Write it in {lesson.notebook_name}, under its question. "
            "Then save, and validate again."
        )
    if messages or not verdict.passed:
        shown = as_text(replace(verdict, picture=None, printed=""), width=WIDTH)
        messages.insert(0, shown.partition("\n")[0] if verdict.passed else shown)
        print(_narrow("\n\n".join(messages)), file=sys.stderr)
    if verdict.passed and verdict.exercise.name == QUIZ:
        what = "quiz choices or your written answer" if verdict.remark else "written answer"
        # This reaches the terminal of `nbgrader validate`, and fails no cell.
        print(f"Validate does not mark your {what}.", file=sys.__stdout__, flush=True)


def _is_last_check(exercise: Exercise, lesson: Lesson, saved: Sequence[Cell]) -> bool:
    tests = {each.test_cell for each in lesson.exercises.values()}
    return [cell.grade_id for cell in saved if cell.grade_id in tests][-1:] == [exercise.test_cell]


def _has_unseen_blank(saved: Sequence[Cell]) -> bool:
    """nbgrader reports a written answer only if not one character of its cell has changed."""
    return any(cell.source != PLACEHOLDER for cell in blank_cells(saved))


def _narrow(text: str) -> str:
    lines = []
    for line in text.split("\n"):
        indent = " " * min(max(len(line) - len(line.lstrip()), 2), WIDTH // 2)
        is_test = line.startswith(("  pass  ", "  FAIL  "))
        lines.append(textwrap.fill(line, WIDTH, subsequent_indent=" " * 8 if is_test else indent))
    return "\n".join(lines)
