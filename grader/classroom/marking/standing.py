"""Where a student stands in an assignment. Every mark that anyone sees is written from this."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from nbgrader import api

from grader.classroom.course.attempt_record import AttemptRecord, times_of, work_digest
from grader.classroom.course.clock import Clock
from grader.classroom.course.grading_records import GradingRecord, GradingRecords
from grader.classroom.course.nbgrader_setup import Setup
from grader.classroom.course.side_files import TIMESTAMP, LmsDetails, exchange_file, time_handed_in
from grader.classroom.marking import earlier_marks
from grader.classroom.marking.gradebook import AssignmentGradebook, Entry
from grader.classroom.marking.late_penalty import Lateness, LateRule
from grader.scoring.score import GRADED


@dataclass(frozen=True)
class Standing:
    """Cells go by their grade_id, or by NOTEBOOK/grade_id where there are several notebooks."""

    student: str = ""
    name: str = ""
    points: dict[str, float | None] = field(default_factory=dict)  # None until it is marked
    automatic: dict[str, float | None] = field(default_factory=dict)  # what grading gave
    manual: dict[str, float] = field(default_factory=dict)  # manual marks and overrides
    comments: dict[str, str] = field(default_factory=dict)
    time: datetime | None = None  # of the attempt that the points are for, in UTC
    lateness: Lateness | None = None
    record: GradingRecord | None = None
    concerns: list[str] = field(default_factory=list)  # what needs a look
    blank: list[str] = field(default_factory=list)  # answers for marking by hand that were left so
    is_current: bool = False  # graded, and on the attempt that counts

    @property
    def is_graded(self) -> bool:
        return bool(self.points)

    @property
    def autograded(self) -> float | None:
        return round(sum(filter(None, self.automatic.values())), 6) if self.is_graded else None

    @property
    def score(self) -> float | None:
        """The points before the penalty."""
        return round(sum(filter(None, self.points.values())), 6) if self.is_graded else None

    @property
    def days_late(self) -> int:
        return self.lateness.days if self.lateness else 0

    @property
    def penalty(self) -> float:
        return self.lateness.penalty if self.lateness else 0.0

    @property
    def total(self) -> float | None:
        return None if self.score is None else round(max(self.score - self.penalty, 0.0), 2)


class Standings:
    """Those of one assignment. Reading one also brings the gradebook's time and penalty up to
    date, since a deadline, an extension or a manual mark may have changed without us."""

    def __init__(self, setup: Setup, gradebook: api.Gradebook, assignment: str) -> None:
        self.book = AssignmentGradebook(gradebook, assignment)
        self._setup, self._name = setup, assignment
        self._rule = LateRule(setup, assignment)
        self._records = GradingRecords(setup.course.records / assignment)

    def of(self, student: str, record: GradingRecord | None = None) -> Standing:
        """`record` is for a result that is being stored, and whose own record comes last."""
        entry = self.book.entries(student).get(student)
        standing = self._standing(student, self.book.names(student), entry, record)
        self.book.commit()
        return standing

    def of_all(self) -> dict[str, Standing]:
        """Of those who handed something in, by id."""
        entries, names = self.book.entries(), self.book.names()
        students = sorted({*self._setup.students(self._name), *entries})
        standings = {each: self._standing(each, names, entries.get(each)) for each in students}
        self.book.commit()
        return standings

    def _standing(
        self,
        student: str,
        names: dict[str, str],
        entry: Entry | None,
        record: GradingRecord | None = None,
    ) -> Standing:
        folder = self._setup.folder("submitted", self._name, student)
        name, record = names.get(student, ""), record or self._records.read(student)
        work = work_digest(folder)
        concerns = [x for x in (record.status, *record.concerns) if x != GRADED] if record else []
        attempts = AttemptRecord(self._setup.course, self._name, student)
        # nbgrader's own loop leaves empty rows for a submission that it fails on.
        if entry is None or not self._setup.folder("autograded", self._name, student).is_dir():
            concerns = (concerns or ["Not graded yet."]) + attempts.concerns(work, is_graded=False)
            return Standing(student, name, record=record, concerns=concerns)
        is_current = not record or (record.stamp and (not work or record.work in ("", work)))
        if not is_current:
            concerns.append("The marks are for an earlier attempt.")
        time = entry.work.timestamp
        if record and record.work:  # then a corrected time needs no grading
            known = {work: time_handed_in(folder)} if record.work == work else None
            time = (known or times_of(attempts.read())).get(record.work, time)
        lateness = self._rule.apply(entry.work, time, entry.scores())
        entry.show(time, lateness.penalties if lateness else {})
        concerns += self._about_the_time(student) if time is None and is_current else []
        first = attempts.first_time(work) if lateness and is_current else None
        if lateness and first and first <= lateness.due:
            when = Clock(self._setup.course.timezone).show(first)
            concerns.append(f"The same files had come in time, {when}. The later attempt counts.")
        concerns += attempts.concerns(work, is_graded=not record or record.status == GRADED)
        concerns += earlier_marks.concerns(entry, record, attempts)
        grades = entry.grades.items()
        return Standing(
            student,
            name,
            entry.points(),
            {cell: grade.auto_score for cell, grade in grades},
            {cell: grade.manual_score for cell, grade in grades if grade.manual_score is not None},
            entry.manual_comments(),
            time,
            lateness,
            record,
            concerns,
            [cell for cell, x in entry.comments.items() if x.auto_comment and cell in entry.grades],
            bool(is_current),
        )

    def _about_the_time(self, student: str) -> Iterator[str]:
        folder = self._setup.folder("submitted", self._name, student)
        if exchange_file(folder / TIMESTAMP).strip():
            yield f"Its {TIMESTAMP} holds no time, so lateness is unknown."
        if LmsDetails.read(folder).is_late:
            yield "Canvas says that it was late, but not by how much: no penalty is set."


def update_gradebook(setup: Setup, assignment: str | None = None) -> None:
    """Bring the gradebook's times and penalties up to date, for one assignment or for all."""
    with setup.gradebook() as gradebook:
        for name in [each.name for each in gradebook.assignments if each.num_submissions]:
            if assignment in (None, name):
                Standings(setup, gradebook, name).of_all()
