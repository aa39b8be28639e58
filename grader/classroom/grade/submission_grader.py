"""Turn one student's folder into a marked notebook. It stores nothing, and threads may share it."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from nbformat import NotebookNode, from_dict
from nbgrader.utils import is_solution

from grader.authoring.cells import grade_id
from grader.classroom.course.attempt_record import work_digest
from grader.classroom.course.grading_records import GradingRecord, GradingRecords
from grader.classroom.course.nbgrader_setup import Setup
from grader.classroom.course.roster import MAX_ID_LENGTH
from grader.classroom.grade.assignment import Assignment
from grader.classroom.grade.instructor_cells import InstructorTests
from grader.classroom.grade.rebuild import rebuild
from grader.diagnosis.display import as_html
from grader.errors import LabError
from grader.lessons.lesson import QUIZ
from grader.reading.file_lists import submitted_files
from grader.reading.notebook import MAX_FILE_MB
from grader.scoring.score import Score
from grader.scoring.scorer import Scorer, not_graded
from grader.scoring.submission import open_submission
from grader.workers.job_output import value_output
from grader.workers.runner import Runner


@dataclass(frozen=True)
class GradedSubmission:
    record: GradingRecord
    notebooks: dict[str, NotebookNode] = field(default_factory=dict)  # none if it was not graded
    is_unchanged: bool = False
    is_graders_fault: bool = False
    other_files: dict[str, bytes] = field(default_factory=dict)  # for autograded/


class SubmissionGrader:
    def __init__(self, setup: Setup, assignment: Assignment, runner: Runner) -> None:
        course = setup.course
        self._setup = setup
        self._lesson = assignment.lesson
        self._template = assignment.template
        self._points = assignment.points
        self._digest = assignment.digest(setup)
        self._library = course.library
        self._records = GradingRecords(course.records / self._lesson.name)
        self._scorer = Scorer(self._library, runner.run, course.secret, course.records / "keys")
        self._instructor_tests = InstructorTests(self._library, self._lesson, runner)

    @property
    def tested(self) -> list[str]:
        exercises = self._lesson.exercises.values()
        return [e.name for e in exercises if e.test_cell in self._points and e.name != QUIZ]

    def try_reference(self, name: str) -> None:
        self._scorer.key(self._lesson).expected(name)

    def try_instructor_tests(self) -> None:
        self._instructor_tests.try_on_source()

    def grade(self, student: str, force: bool) -> GradedSubmission:
        folder = self._setup.folder("submitted", self._lesson.name, student)
        try:
            require_usable_id(student)
            stamp = self._stamp(folder)
            return (not force and self._as_before(student, stamp)) or self._afresh(
                student, folder, stamp
            )
        except Exception as error:  # whatever one student does, the others are graded
            score = not_graded(folder, self._lesson, error)
            return GradedSubmission(
                GradingRecord(student, score.status), is_graders_fault=score.is_graders_fault
            )

    def _stamp(self, folder: Path) -> str:
        digest = hashlib.sha256(self._digest.encode())
        for file in submitted_files(folder):
            digest.update(ascii((file.parts, file.size)).encode())
            if not file.is_in_a_zip and file.size <= MAX_FILE_MB * 2**20:
                with file.open() as content:
                    digest.update(hashlib.file_digest(content, "sha256").digest())
        return digest.hexdigest()

    def _as_before(self, student: str, stamp: str) -> GradedSubmission | None:
        record = self._records.read(student)
        if record and record.stamp == stamp:
            folder = self._setup.folder("autograded", self._lesson.name, student)
            with suppress(OSError, ValueError):
                content = (folder / self._lesson.notebook_name).read_bytes()
                if _digest(content) == record.notebook:
                    notebooks = {self._lesson.name: from_dict(json.loads(content))}
                    return GradedSubmission(record, notebooks, is_unchanged=True)
        return None

    def _afresh(self, student: str, folder: Path, stamp: str) -> GradedSubmission:
        submission = open_submission(folder, self._library, self._lesson)
        score = self._scorer.grade(folder, submission, self._points)
        notebook = rebuild(self._template, submission.notebook.cells)
        self._instructor_tests.run(notebook)
        write_score(notebook, score)
        record = GradingRecord(
            student,
            stamp=stamp,
            notebook=_digest(as_bytes(notebook)),
            exercises=_exercises(score),
            repairs=score.repairs,
            concerns=score.concerns,
            work=work_digest(folder),
            checkpoint=checkpoint_digest(submission.checkpoint) if submission.checkpoint else "",
        )
        return GradedSubmission(record, {self._lesson.name: notebook})


def require_usable_id(student: str) -> None:
    if len(student) > MAX_ID_LENGTH or student != student.encode(errors="replace").decode():
        raise LabError(f"An id must be text of at most {MAX_ID_LENGTH} characters.")


def answer_digests(cells: Mapping[str, NotebookNode]) -> dict[str, str]:
    return {name: _digest(x.source.encode()) for name, x in cells.items() if is_solution(x)}


def as_bytes(notebook: NotebookNode) -> bytes:
    return json.dumps(notebook).encode()


def checkpoint_digest(content: bytes) -> str:
    """A hash of a checkpoint's weights, without its header, for finding identical ones."""
    return _digest(content[8 + int.from_bytes(content[:8], "little") :] or content)


def _exercises(score: Score) -> dict[str, dict[str, object]]:
    shown = score.as_dict()["exercises"]
    for name, verdict in score.verdicts.items():
        shown[name]["rung"] = verdict.kind  # its name in format 1
        if verdict.mistake:
            shown[name]["mistake"] = verdict.mistake
        if name == QUIZ:
            shown[name]["notes"] = {r.title: r.detail for r in verdict.results if not r.passed}
            shown[name]["choices"] = {r.title: r.choice for r in verdict.results if not r.passed}
    return shown


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_score(notebook: NotebookNode, score: Score) -> None:
    verdicts = {verdict.exercise.test_cell: verdict for verdict in score.verdicts.values()}
    for cell in notebook.cells:
        if verdict := verdicts.get(grade_id(cell) or ""):
            # Anything but a plain float within range would count as full marks, or abort.
            points = verdict.points_out_of(cell.metadata.nbgrader.points)
            shown = {"text/plain": repr(points), "text/html": as_html(verdict, brief=True)}
            cell.outputs = [from_dict(value_output(shown))]
    notebook.metadata.setdefault("attention_lab", {})["notes"] = score.notes
    questions = score.verdicts[QUIZ].results if QUIZ in score.verdicts else ()
    notebook.metadata.attention_lab["quiz"] = [
        {"title": q.title, "choice": q.choice, "passed": q.passed, "note": q.detail}
        for q in questions
    ]
