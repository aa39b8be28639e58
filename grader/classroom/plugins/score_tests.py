"""In nbgrader's own loop, write each exercise's result into its test cell."""

from functools import cache
from typing import Any

from nbformat import NotebookNode

from grader.classroom.course.folder import Course
from grader.classroom.grade.assignment import points_in
from grader.classroom.grade.submission_grader import write_score
from grader.classroom.plugins.step import AutogradeStep, shared_runner
from grader.lessons.lesson import Lesson
from grader.scoring.scorer import Scorer
from grader.scoring.submission import open_submission


class ScoreTests(AutogradeStep):
    """For a lesson that shares its assignment with other notebooks, in nbgrader's own loop."""

    def on_lesson(self, nb: NotebookNode, lesson: Lesson, resources: Any) -> None:
        # nbgrader reports an exception, leaves the student ungraded and goes on to the next.
        path = self.notebook_in(self.folders.submitted_directory, self.names["student"])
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
