"""Run an instructor's own test cells in the sandbox, and leave outputs that nbgrader can mark."""

import builtins
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import nbformat
from nbformat import NotebookNode, from_dict
from nbgrader.utils import determine_grade

from grader.authoring.cells import grade_id, is_test
from grader.classroom.marking.escaping import ADDED
from grader.errors import GraderFault, LabError
from grader.lessons.lesson import Lesson
from grader.lessons.library import Library
from grader.reading.answers import PRELUDE, AnswerReader
from grader.reading.notebook import Cell, read_notebook
from grader.reading.program import Program
from grader.reading.statements import Statement, read_statements
from grader.workers.job_output import error_output
from grader.workers.packed_job import Script
from grader.workers.runner import Aborted, Runner
from grader.workers.sandbox.limits import MAX_SCRATCH_FILES, MAX_SCRATCH_MB

_GIVEN = {*dir(builtins), *(n for s in read_statements(PRELUDE, 0) for n in s.binds)}


@dataclass
class CellPlan:
    """Cells to run. Each gets its outputs."""

    cells: list[NotebookNode] = field(default_factory=list)
    parts: tuple[Program, ...] = ()

    def run(self, runner: Runner, files: Mapping[str, bytes], time_limit: float) -> None:
        """A cell that ends the process fails alone: the others run again without it."""
        ended: dict[int, str] = {}
        outputs = None
        while outputs is None:
            sources = tuple("" if i in ended else c.source for i, c in enumerate(self.cells))
            try:
                outputs = runner.run_script(Script(sources, self.parts), files, time_limit)
            except Aborted as error:
                if error.step - 1 in ended:  # the fault lies in no one cell
                    ended = dict.fromkeys(range(len(sources)), str(error))
                    outputs = [[] for _ in sources]
                ended[error.step - 1] = str(error)
        for index, (cell, shown) in enumerate(zip(self.cells, outputs, strict=True)):
            shown = [error_output(f"Stopped: {ended[index]}")] if index in ended else shown
            cell.outputs = [from_dict(output) for output in shown]
            if is_test(cell):
                _keep_within_points(cell)

    def require_runnable(self, advice: str) -> None:
        """Raise GraderFault if a test could not run on the instructor's own answers."""
        for cell in filter(is_test, self.cells):
            for error in (o for o in cell.outputs if o.output_type == "error"):
                if error.ename not in ("AssertionError", "NotImplementedError"):
                    raise GraderFault(
                        f"The test cell {grade_id(cell)} can't run in the sandbox, even on the "
                        f"answers in source/ ({error.traceback[0]}). {advice}"
                    )


class InstructorTests:
    """The cells that an instructor has added to a lesson."""

    def __init__(self, library: Library, lesson: Lesson, runner: Runner) -> None:
        self._library = library
        self._lesson = lesson
        self._runner = runner
        stock = read_notebook(library.worked_notebook(lesson)).cells
        self._stock = {label for cell in stock for label in (cell.id, cell.source)} - {None}
        self._stock_names = {cell.grade_id for cell in stock} - {None}
        self._files = files_for_cells(lesson.folder)

    def try_on_source(self) -> CellPlan:
        source = nbformat.read(self._lesson.folder / self._lesson.notebook_name, 4)
        (plan := self.run(source)).require_runnable(
            "It has no network or other programs, and gets no names from `if ready(...)` cells."
        )
        return plan

    def faults(self, released: Path) -> Iterator[str]:
        """A sentence for each test that fails the answers in source/, or passes the blanks."""
        for cell in filter(is_test, self.try_on_source().cells):
            if len(set(determine_grade(cell))) > 1:
                yield f"In source/, the test cell {grade_id(cell)} does not get full marks."
        source = nbformat.read(self._lesson.folder / self._lesson.notebook_name, 4)
        blank = nbformat.read(released, 4)
        tests = {grade_id(cell): cell.source for cell in filter(is_test, source.cells)}
        for cell in filter(is_test, blank.cells):
            cell.source = tests[grade_id(cell)]  # with its hidden part
        for cell in filter(is_test, self.run(blank).cells):
            if determine_grade(cell)[0]:
                yield f"The test cell {grade_id(cell)} gives points to the blank notebook."

    def run(self, notebook: NotebookNode) -> CellPlan:
        if not any(is_test(cell) and self._is_own(cell) for cell in notebook.cells):
            return CellPlan()
        plan = self._plan(notebook.cells)
        plan.run(self._runner, self._files, self._runner.time_limit)
        return plan

    def _is_own(self, cell: NotebookNode) -> bool:
        if cell.cell_type != "code" or ADDED in cell.metadata:
            return False
        if is_test(cell):  # nbgrader gives full marks to one that is never run
            return grade_id(cell) not in [e.test_cell for e in self._lesson.exercises.values()]
        if grade_id(cell):
            return grade_id(cell) not in self._stock_names
        return not {cell.get("id"), cell.source} & self._stock

    def _plan(self, cells: Sequence[NotebookNode]) -> CellPlan:
        """The instructor's cells in order, each after the code from other cells that it needs."""
        read = [Cell(cell.source, cell.cell_type, grade_id(cell)) for cell in cells]
        homes = self._library.parts_before(self._lesson)
        everywhere, steps = AnswerReader(read), [_step(PRELUDE)]
        known, used = _GIVEN | homes.keys(), set[str]()
        for index, cell in enumerate(cells):
            if not self._is_own(cell):
                continue
            above, statements = AnswerReader(read[:index]), _statements(cell.source)
            known |= {name for s in statements if s.kind != "stub" for name in s.binds} - {
                name for s in statements for name in s.needs_now & s.binds
            }
            needed = {name for s in statements for name in s.needs_now | s.needs_later}
            used |= needed
            for name in sorted(needed - known):
                answer = everywhere.definition(name, known - _GIVEN)
                # A function may be retyped further down. All else means what it meant here.
                is_retyped = (
                    answer
                    and (answer.cell or 0) >= index
                    and re.search(rf"(?m)^(def|class) {name}\b", answer.source)
                )
                if not is_retyped and above.is_finished(name):
                    answer = above.answer(name, known - _GIVEN)
                if answer:
                    steps.append(_step(answer.source))
                    known.add(name)
                    used |= {*answer.needs}
            steps.append(cell)
        parts = [self._library.reference(homes[name], name) for name in sorted(used & {*homes})]
        return CellPlan(steps, tuple(parts))


def files_for_cells(folder: Path) -> dict[str, bytes]:
    """The files that the cells may open, by name. No notebook: the source's holds solutions."""
    paths = [
        path
        for path in folder.rglob("*")
        if path.is_file() and not path.is_symlink() and path.suffix != ".ipynb"
    ]
    size = sum(path.stat().st_size for path in paths)
    if len(paths) > MAX_SCRATCH_FILES or size > MAX_SCRATCH_MB * 2**20:
        raise LabError(f"{folder} has over {MAX_SCRATCH_FILES:,} files or {MAX_SCRATCH_MB} MB.")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _step(source: str) -> NotebookNode:
    return from_dict({"source": source, "metadata": {}})


def _statements(source: str) -> list[Statement]:
    with suppress(SyntaxError):
        return read_statements(source, 0)
    return []


def _keep_within_points(cell: NotebookNode) -> None:
    """nbgrader takes a final number as the mark, and fails the submission if it is too high."""
    maximum = float(cell.metadata.nbgrader.points)
    for output in (o for o in cell.outputs if o.output_type == "execute_result"):
        with suppress(ValueError):
            if float(output.data["text/plain"]) > maximum:
                output.data["text/plain"] = repr(maximum)
