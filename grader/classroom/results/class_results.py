"""Where each student stands on one assignment, manual marks and lateness included."""

from collections import defaultdict
from dataclasses import dataclass, field

from nbgrader import api
from sqlalchemy import select
from sqlalchemy.orm import undefer

from grader.classroom.course.grading_records import GradingRecord, GradingRecords
from grader.classroom.course.nbgrader_setup import Setup
from grader.classroom.course.side_files import LmsDetails
from grader.classroom.marking import late_penalty
from grader.classroom.marking.gradebook import final_mark
from grader.errors import LabError
from grader.scoring.score import GRADED


@dataclass(frozen=True)
class StudentResult:
    points: dict[str, float | None] = field(default_factory=dict)  # empty if not graded
    penalty: float = 0.0
    days_late: int = 0
    record: GradingRecord | None = None
    concerns: list[str] = field(default_factory=list)

    @property
    def is_graded(self) -> bool:
        return bool(self.points)

    @property
    def total(self) -> float | None:
        total = max(sum(filter(None, self.points.values())) - self.penalty, 0)
        return round(total, 2) if self.is_graded else None


@dataclass(frozen=True)
class ClassResults:
    maxima: dict[str, float]  # by grade_id
    by_student: dict[str, StudentResult]  # those who handed something in

    @property
    def maximum(self) -> float:
        return round(sum(self.maxima.values()), 6)

    @property
    def unmarked(self) -> list[str]:
        return [name for name, result in self.by_student.items() if None in result.points.values()]


def read_results(
    setup: Setup, gradebook: api.Gradebook, lessons: list[str] | None
) -> dict[str, ClassResults]:
    """By assignment, in order: of those that `lessons` names, or else of all that were graded."""
    names = {setup.assignment_name(lesson) for lesson in lessons or []}
    chosen = [a for a in gradebook.assignments if (a.name in names if names else a.num_submissions)]
    if len(chosen) < max(len(names), 1):
        missing = min(names - {each.name for each in chosen}, default="LESSON")
        raise LabError(f"There are no marks yet. First run: attnlab grade {missing}")
    chosen.sort(key=lambda assignment: assignment.name)
    return {each.name: _results(setup, gradebook, each) for each in chosen}


def _results(setup: Setup, gradebook: api.Gradebook, assignment: api.Assignment) -> ClassResults:
    name, course = assignment.name, setup.course
    labels = _labels(assignment)
    points = _points(gradebook, labels)
    query = select(api.SubmittedAssignment).filter_by(assignment_id=assignment.id)
    query = query.options(undefer(api.SubmittedAssignment.late_submission_penalty))
    stored = {work.student_id: work for work in gradebook.db.scalars(query)}
    by_student = {}
    for student in sorted({*setup.students(name), *stored}):
        record, work = GradingRecords(course.records / name).read(student), stored.get(student)
        concerns = [x for x in (record.status, *record.concerns) if x != GRADED] if record else []
        # nbgrader's own loop leaves empty rows for a submission that it fails on.
        if work is None or not setup.folder("autograded", name, student).is_dir():
            concerns = concerns or ["Not graded yet."]
            by_student[student] = StudentResult(record=record, concerns=concerns)
            continue
        if record and not record.stamp:
            concerns.append("The marks are for an earlier attempt.")
        origin = LmsDetails.read(setup.folder("submitted", name, student))
        if origin.is_late and not work.timestamp:
            concerns.append("Canvas says that it was late, but not by how much: no penalty is set.")
        penalty = late_penalty.penalty(course, work, sum(filter(None, points[work.id].values())))
        penalty = work.late_submission_penalty if penalty is None else penalty
        days = late_penalty.days_late(course, work)
        by_student[student] = StudentResult(points[work.id], penalty, days, record, concerns)
    return ClassResults({label: cell.max_score for cell, label in labels.items()}, by_student)


def _labels(assignment: api.Assignment) -> dict[api.BaseCell, str]:
    several = len(assignment.notebooks) > 1
    return {
        cell: f"{notebook.name}/{cell.name}" if several else cell.name
        for notebook in assignment.notebooks
        for cell in [*notebook.grade_cells, *notebook.task_cells]
    }


def _points(
    gradebook: api.Gradebook, labels: dict[api.BaseCell, str]
) -> dict[str, dict[str, float | None]]:
    grade, names = api.Grade, {cell.id: label for cell, label in labels.items()}
    columns = (grade.cell_id, grade.auto_score, grade.manual_score, grade.extra_credit)
    query = select(api.SubmittedNotebook.assignment_id, *columns).where(
        grade.notebook_id == api.SubmittedNotebook.id, grade.cell_id.in_(names)
    )
    points: dict[str, dict[str, float | None]] = defaultdict(dict)
    for row in gradebook.db.execute(query):
        points[row.assignment_id][names[row.cell_id]] = final_mark(row)
    return points
