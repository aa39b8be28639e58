"""Mark one student's notebooks in nbgrader's own steps, for an instructor's own assignment.

The steps run on a copy and store nothing, so the result is stored as a lesson's is.
"""

import glob
import hashlib
import json
import logging
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path
from typing import Any

from nbconvert.exporters import NotebookExporter
from nbformat import NotebookNode, from_dict, read
from nbgrader.api import Gradebook
from nbgrader.converters import Autograde
from nbgrader.preprocessors import AssignLatePenalties, SaveAutoGrades
from nbgrader.utils import find_all_files

from grader.classroom.course.attempt_record import work_digest
from grader.classroom.course.folder import CONFIG_FILE
from grader.classroom.course.grading_records import GradingRecord, GradingRecords
from grader.classroom.course.nbgrader_setup import Setup
from grader.classroom.grade.own_notebooks import FoundNotebooks, find_notebooks
from grader.classroom.grade.submission_grader import GradedSubmission, as_bytes, require_usable_id
from grader.errors import GraderFault, LabError
from grader.files import write_whole
from grader.reading.file_lists import submitted_files
from grader.reading.notebook import MAX_FILE_MB
from grader.scoring.scorer import not_graded
from grader.version import engine_digest

_LOG = logging.getLogger("attnlab")


class OwnAssignmentGrader:
    """For one thread: nbgrader changes the working folder."""

    def __init__(self, setup: Setup, gradebook: Gradebook, name: str) -> None:
        self._setup, self._name = setup, name
        self._records = GradingRecords(setup.course.records / name)
        self._digest = _digest_of_tests(setup, gradebook, name)

    def grade(self, student: str, force: bool) -> GradedSubmission:
        folder = self._setup.folder("submitted", self._name, student)
        try:
            require_usable_id(student)
            work = work_digest(folder)
            stamp = _digest(self._digest, work)
            return (not force and self._as_before(student, stamp)) or self._afresh(
                student, folder, work, stamp
            )
        except Exception as error:  # whatever one student does, the others are graded
            score = not_graded(folder, None, error)
            return GradedSubmission(
                GradingRecord(student, score.status), is_graders_fault=score.is_graders_fault
            )

    def hooks(self, student: str) -> Autograde:
        """What calls the instructor's `pre_convert_hook` and `post_convert_hook`."""
        folders = self._setup.converter_folders(self._name, student)
        converter = Autograde(coursedir=folders, config=self._setup.config, log=_LOG)
        notebooks = self._setup.folder("submitted", self._name, student).glob("*.ipynb")
        converter.notebooks = sorted(map(str, notebooks))
        return converter

    def _as_before(self, student: str, stamp: str) -> GradedSubmission | None:
        record = self._records.read(student)
        if record and record.stamp == stamp:
            paths = sorted(self._setup.folder("autograded", self._name, student).glob("*.ipynb"))
            with suppress(OSError, ValueError):
                notebooks = {path.stem: from_dict(json.loads(path.read_bytes())) for path in paths}
                if _digest_of(notebooks) == record.notebook:
                    return GradedSubmission(record, notebooks, is_unchanged=True)
        return None

    def _afresh(self, student: str, folder: Path, work: str, stamp: str) -> GradedSubmission:
        found = find_notebooks(self._setup.folder("release", self._name), folder)
        self.hooks(student).run_pre_convert_hook()
        with self._setup.scratch() as scratch:
            folders = self._setup.converter_folders(self._name, glob.escape(student))
            within = scratch.relative_to(self._setup.course.root)
            folders.submitted_directory = str(within / "submitted")
            folders.autograded_directory = str(within / "autograded")
            copy = Setup(self._setup.course, self._setup.config, folders)
            _copy_work(folder, found, copy.folder("submitted", self._name, student))
            _Steps(copy, student).start()
            done = copy.folder("autograded", self._name, student)
            notebooks = {each: read(done / f"{each}.ipynb", 4) for each in sorted(found.files)}
            others = [p for p in done.rglob("*") if p.is_file() and not p.is_symlink()]
            files = {p.relative_to(done).as_posix(): p.read_bytes() for p in others}
        record = GradingRecord(
            student,
            stamp=stamp,
            notebook=_digest_of(notebooks),
            repairs=found.notes,
            concerns=[f"{n}.ipynb was not handed in, and earns nothing." for n in found.missing],
            work=work,
        )
        return GradedSubmission(record, notebooks, other_files=files)


class _Steps(Autograde):  # type: ignore[misc]
    """nbgrader's autograding of one student, but for all that writes to the gradebook."""

    def __init__(self, setup: Setup, student: str) -> None:
        super().__init__(coursedir=setup.folders, config=setup.config, log=_LOG)
        self.exporter_class = NotebookExporter  # as an argument, the configuration could undo it
        self._setup, self._student = setup, student
        storing = (SaveAutoGrades, AssignLatePenalties)
        steps: list[Any] = self.autograde_preprocessors  # type: ignore[has-type]
        self.autograde_preprocessors = [step for step in steps if step not in storing]

    def init_notebooks(self) -> None:
        folder = self._setup.folder("submitted", self.coursedir.assignment_id, self._student)
        self.notebooks = sorted(map(str, folder.glob("*.ipynb")))

    def convert_notebooks(self) -> None:
        name = self.coursedir.assignment_id
        super(Autograde, self).init_assignment(name, self._student)  # copies the student's files
        source = self._setup.folder("source", name)
        for path in map(Path, find_all_files(str(source), [*self.coursedir.ignore, "*.ipynb"])):
            inside = path.relative_to(source)
            if str(inside) not in self.exclude_overwriting.get(name, []):
                place = self._setup.folder("autograded", name, self._student) / inside
                write_whole(place, path.read_bytes(), mode=path.stat().st_mode | 0o200)
        try:
            for notebook in self.notebooks:
                self.convert_single_notebook(notebook)
        except LabError as error:  # the notebooks were readable, so the instructor has to act
            raise GraderFault(str(error)) from None


def _copy_work(folder: Path, found: FoundNotebooks, place: Path) -> None:
    """The notebooks under their own names, and the files that lie with the first of them."""
    first = next(iter(found.files.values()))
    depth = len(first.parts) - 1
    beside = [
        file
        for file in submitted_files(folder)
        if (file.parts[:depth], file.is_in_a_zip) == (first.parts[:depth], first.is_in_a_zip)
        and not ({"..", ""} & {*file.parts} or file.name.lower().endswith(".ipynb"))
    ]
    if sum(file.size for file in beside) > MAX_FILE_MB * 2**20:
        raise LabError(f"The files beside the notebook have over {MAX_FILE_MB} MB.")
    for file in beside:
        write_whole(place.joinpath(*file.parts[depth:]), file.read())
    for name, file in found.files.items():
        write_whole(place / f"{name}.ipynb", file.read().removeprefix(BOM_UTF8))


def _digest_of_tests(setup: Setup, gradebook: Gradebook, name: str) -> str:
    """A hash that changes whenever the same work might earn other marks."""
    course, notebooks = setup.course, gradebook.find_assignment(name).notebooks
    cells = sorted((n.name, c.name, c.source) for n in notebooks for c in n.source_cells)
    folders = [setup.folder(step, name) for step in ("source", "release")]
    folders += [course.library.solutions] * (name in course.library.lessons)
    config = (course.root / CONFIG_FILE).read_bytes()
    settings = (course.secret, course.time_limit, name in course.run_in_kernel)
    return _digest(engine_digest(), settings, config, cells, *map(work_digest, folders))


def _digest_of(notebooks: dict[str, NotebookNode]) -> str:
    return _digest(*((name, as_bytes(notebooks[name])) for name in sorted(notebooks)))


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()
