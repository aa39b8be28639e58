"""Store one student's result, in an order that a kill at any moment can't spoil.

The record loses its stamp first and gets the new one last, so half a result is graded again.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from nbformat import NotebookNode
from nbgrader.api import Gradebook

from grader.classroom.course.grading_records import GradingRecord, GradingRecords
from grader.classroom.course.nbgrader_setup import Setup
from grader.classroom.course.roster import MAX_ID_LENGTH
from grader.classroom.course.side_files import (
    EXCHANGE_FILES,
    TIMESTAMP,
    exchange_file,
    time_handed_in,
)
from grader.classroom.grade.submission_grader import GradedSubmission, as_bytes
from grader.classroom.marking.feedback import feedback_page
from grader.classroom.marking.gradebook import LessonGradebook
from grader.diagnosis.verdict import VerdictKind
from grader.files import write_whole
from grader.lessons.lesson import Lesson


@dataclass(frozen=True)
class SummaryRow:
    """One student's line in the summary."""

    student: str
    status: str
    repairs: list[str]
    concerns: list[str]
    before: float | None = None  # the autograded points
    after: float | None = None
    is_unchanged: bool = False
    is_graders_fault: bool = False


class ResultStore:
    def __init__(self, setup: Setup, gradebook: Gradebook, lesson: Lesson) -> None:
        self.book = LessonGradebook(gradebook, lesson.name, setup)
        self._setup = setup
        self._lesson = lesson
        self._records = GradingRecords(setup.course.records / lesson.name)

    def store(self, graded: GradedSubmission) -> SummaryRow:
        record, student = graded.record, graded.record.student
        if graded.notebook is None:
            return self._not_graded(graded)
        earlier = self._records.read(student) or GradingRecord(student)
        if not graded.is_unchanged:
            self._records.write(replace(earlier, stamp=""))
            self._write(student, "autograded", ".ipynb", as_bytes(graded.notebook))
        timestamp, concerns = self._timestamp(student)
        rewritten = [
            name for name, was in earlier.answers.items() if record.answers.get(name) != was
        ]
        attempted = [
            n for n, each in record.exercises.items() if each["rung"] != VerdictKind.NOT_STARTED
        ]
        before, after = self.book.save(student, graded.notebook, timestamp, rewritten, attempted)
        self.write_feedback(student, graded.notebook)
        if not graded.is_unchanged:
            self._records.write(record)
        concerns += record.concerns
        return SummaryRow(
            student, record.status, record.repairs, concerns, before, after, graded.is_unchanged
        )

    def write_feedback(self, student: str, notebook: NotebookNode) -> None:
        if marks := self.book.read(student):
            page = feedback_page(notebook, self._lesson, marks)
            self._write(student, "feedback", ".html", page.encode(errors="replace"))

    def _not_graded(self, graded: GradedSubmission) -> SummaryRow:
        student, status = graded.record.student, graded.record.status
        concerns = []
        if len(student) <= MAX_ID_LENGTH and student.isprintable():
            self.book.enrol(student)
            earlier = self._records.read(student) or GradingRecord(student)
            self._records.write(GradingRecord(student, status, answers=earlier.answers))
            if self.book.read(student):
                concerns.append("The gradebook still has the marks of an earlier grading.")
        return SummaryRow(student, status, [], concerns, is_graders_fault=graded.is_graders_fault)

    def _timestamp(self, student: str) -> tuple[datetime | None, list[str]]:
        folder = self._setup.folder("submitted", self._lesson.name, student)
        time = time_handed_in(folder)
        is_damaged = time is None and exchange_file(folder / TIMESTAMP).strip()
        return time, [f"Its {TIMESTAMP} holds no time, so lateness is unknown."] * bool(is_damaged)

    def _write(self, student: str, step: str, suffix: str, content: bytes) -> None:
        folder = self._setup.folder(step, self._lesson.name, student)
        submitted = self._setup.folder("submitted", self._lesson.name, student)
        files = {name: exchange_file(submitted / name) for name in EXCHANGE_FILES}
        for name, data in (files | {self._lesson.name + suffix: content}).items():
            if data:
                write_whole(folder / name, data)
                self._share(folder / name)

    def _share(self, path: Path) -> None:
        """As nbgrader does, for a course that several instructors' accounts work in."""
        if self._setup.folders.groupshared:
            path.chmod(0o664)
            for folder in path.parents[:3]:
                if folder.stat().st_uid == path.stat().st_uid:
                    folder.chmod(folder.stat().st_mode | 0o2770)
