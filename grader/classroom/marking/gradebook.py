"""One notebook's marks in nbgrader's gradebook: each student's are written in one transaction."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from nbformat import NotebookNode
from nbgrader import api
from nbgrader.preprocessors import AssignLatePenalties
from nbgrader.utils import compute_checksum, determine_grade, is_grade, is_solution
from sqlalchemy import select

from grader.authoring.cells import grade_id
from grader.classroom.course.nbgrader_setup import Setup
from grader.classroom.marking import late_penalty


@dataclass(frozen=True)
class Marks:
    """One student's points and comments for one lesson, each by its cell's grade_id."""

    student: str
    name: str
    points: dict[str, float | None]  # None until somebody marks it
    comments: dict[str, str]
    penalty: float

    @property
    def total(self) -> float:
        return max(sum(filter(None, self.points.values())) - self.penalty, 0.0)


class LessonGradebook:
    """Reads and writes one lesson's marks. nbgrader's own methods would load the whole class."""

    def __init__(self, gradebook: api.Gradebook, name: str, setup: Setup) -> None:
        config, self._course = setup.config, setup.course
        self._session = gradebook.db
        self._session().expire_on_commit = False
        self._notebook = gradebook.find_notebook(name, name)
        tasks = self._notebook.task_cells
        self._graded = {cell.id: cell.name for cell in [*self._notebook.grade_cells, *tasks]}
        self._answers = {cell.id: cell.name for cell in [*self._notebook.solution_cells, *tasks]}
        self._lateness = AssignLatePenalties(config=config).plugin_class(config=config)

    def knows(self, student: str) -> bool:
        return self._session.get(api.Student, student) is not None

    def enrol(self, student: str) -> None:
        if not self.knows(student):
            self._session.add(api.Student(id=student))
            self._session.commit()

    def save(
        self,
        student: str,
        notebook: NotebookNode,
        timestamp: datetime | None,
        rewritten: Collection[str],
        attempted: Collection[str],
    ) -> tuple[float | None, float]:
        """Keeps manual marks and comments. Returns the autograded total, before and after.

        `rewritten` names the answers that have changed, and `attempted` those found in any cell.
        """
        submission, entry = self._rows(student) or self._new_rows(student)
        grades, comments = self._by_cell(api.Grade, entry), self._by_cell(api.Comment, entry)
        scores = [grade.auto_score for grade in grades.values() if grade.auto_score is not None]
        for cell in notebook.cells:
            name = grade_id(cell) or ""
            if is_grade(cell):
                _mark(grades[name], determine_grade(cell)[0], name in rewritten)
            if is_solution(cell):
                is_blank = cell.metadata.nbgrader.get("checksum") == compute_checksum(cell)
                says_nothing = is_blank and name not in attempted
                comments[name].auto_comment = "No response." if says_nothing else None
        submission.timestamp = timestamp or submission.timestamp
        entry.late_submission_penalty = self._penalty(submission, grades.values())
        self._session.commit()
        after = sum(grade.auto_score or 0 for grade in grades.values())
        return round(sum(scores), 6) if scores else None, round(after, 6)

    def read(self, student: str) -> Marks | None:
        if (rows := self._rows(student)) is None:
            return None
        person, entry = self._session.get(api.Student, student), rows[1]
        grades, comments = self._by_cell(api.Grade, entry), self._by_cell(api.Comment, entry)
        return Marks(
            student,
            " ".join(filter(None, (person.first_name, person.last_name))),
            {name: final_mark(grade) for name, grade in grades.items()},
            {name: each.manual_comment for name, each in comments.items() if each.manual_comment},
            self._penalty(rows[0], grades.values()) or 0.0,
        )

    def _rows(self, student: str) -> tuple[api.SubmittedAssignment, api.SubmittedNotebook] | None:
        query = select(api.SubmittedAssignment, api.SubmittedNotebook).where(
            api.SubmittedAssignment.assignment_id == self._notebook.assignment_id,
            api.SubmittedAssignment.student_id == student,
            api.SubmittedNotebook.notebook_id == self._notebook.id,
            api.SubmittedNotebook.assignment_id == api.SubmittedAssignment.id,
        )
        row = self._session.execute(query).first()
        return (row[0], row[1]) if row else None

    def _new_rows(self, student: str) -> tuple[api.SubmittedAssignment, api.SubmittedNotebook]:
        submission = api.SubmittedAssignment(
            assignment_id=self._notebook.assignment_id, student_id=student
        )
        entry = api.SubmittedNotebook(notebook_id=self._notebook.id, assignment=submission)
        entry.grades = [api.Grade(cell_id=cell) for cell in self._graded]
        entry.comments = [api.Comment(cell_id=cell) for cell in self._answers]
        if not self.knows(student):
            self._session.add(api.Student(id=student))
        self._session.add(submission)
        self._session.flush()
        return submission, entry

    def _by_cell(self, table: Any, entry: api.SubmittedNotebook) -> dict[str, Any]:
        """The entry's grades or comments, each by its cell's grade_id."""
        cells = self._graded if table is api.Grade else self._answers
        # Naming the cells lets the database use its index, however large the class.
        query = select(table).where(table.cell_id.in_(cells), table.notebook_id == entry.id)
        return {cells[row.cell_id]: row for row in self._session.scalars(query)}

    def _penalty(
        self, submission: api.SubmittedAssignment, grades: Collection[api.Grade]
    ) -> float | None:
        if not late_penalty.days_late(self._course, submission):
            return None
        score = sum(final_mark(grade) or 0 for grade in grades)
        if (penalty := late_penalty.penalty(self._course, submission, score)) is not None:
            return penalty
        seconds = submission.total_seconds_late
        penalty = self._lateness.late_submission_penalty(submission.student_id, score, seconds)
        return None if penalty is None else min(max(penalty, 0), score)


def _mark(grade: api.Grade, score: float | None, is_rewritten: bool) -> None:
    """A manual mark needs another look only if what it was given for has changed."""
    if score != grade.auto_score or is_rewritten:
        grade.needs_manual_grade = score is None or grade.manual_score is not None
    grade.auto_score = score


def final_mark(grade: api.Grade) -> float | None:
    points = grade.auto_score if grade.manual_score is None else grade.manual_score
    return None if points is None else points + (grade.extra_credit or 0)
