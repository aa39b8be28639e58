"""Write each result into its test cell, for nbgrader and the feedback page to read."""

from functools import cache
from typing import Any

from nbformat import NotebookNode, from_dict

from grader.authoring.source import grade_id
from grader.classroom.course.folder import Course
from grader.classroom.grade.assignment import points_in
from grader.classroom.plugins.step import AutogradeStep, shared_runner
from grader.diagnosis.display import as_html
from grader.lessons.lesson import Lesson
from grader.scoring.score import Score
from grader.scoring.scorer import Scorer
from grader.scoring.submission import open_submission
from grader.workers.job_output import value_output


def write_score(notebook: NotebookNode, score: Score) -> None:
    verdicts = {verdict.exercise.test_cell: verdict for verdict in score.verdicts.values()}
    for cell in notebook.cells:
        if verdict := verdicts.get(grade_id(cell) or ""):
            # Anything but a plain float within range would count as full marks, or abort.
            points = verdict.points_out_of(cell.metadata.nbgrader.points)
            shown = {"text/plain": repr(points), "text/html": as_html(verdict, brief=True)}
            cell.outputs = [from_dict(value_output(shown))]
    notebook.metadata.setdefault("attention_lab", {})["notes"] = score.notes


class ScoreTests(AutogradeStep):
    """For a lesson that shares its assignment with other notebooks, in nbgrader's own loop."""

    def on_lesson(self, nb: NotebookNode, lesson: Lesson, resources: Any) -> None:
        # nbgrader reports an exception, leaves the student ungraded and goes on to the next.
        path = self.submitted(lesson)
        submission = open_submission(path, self.course.library, lesson)
        scorer = _scorer(self.course, _last_change(self.course))
        write_score(nb, scorer.grade(path, submission, points_in(nb)))


@cache
def _scorer(course: Course, _last_change: int) -> Scorer:
    """One for all students, so that the reference is recorded once."""
    return Scorer(course.library, shared_runner(course).run, course.secret)


def _last_change(course: Course) -> int:
    """Formgrader's process lives for days, and a test may be corrected meanwhile."""
    return max(path.stat().st_mtime_ns for path in course.library.solutions.glob("*/*.*"))
