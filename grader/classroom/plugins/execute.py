"""In nbgrader's own loop, run the cells whose tests are not ours."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbgrader.preprocessors import Execute

from grader.classroom.course.folder import SETTINGS
from grader.classroom.grade.instructor_cells import CellPlan, InstructorTests, files_for_cells
from grader.classroom.plugins.step import AutogradeStep, shared_runner
from grader.errors import LabError
from grader.lessons.lesson import Lesson
from grader.workers.runner import Runner


class ExecuteInSandbox(AutogradeStep):
    def on_lesson(self, nb: NotebookNode, lesson: Lesson, resources: Any) -> None:
        InstructorTests(self.course.library, lesson, shared_runner(self.course)).run(nb)

    def on_other(self, nb: NotebookNode, resources: Any) -> None:
        stock, assignment = Execute(parent=self.parent), self.names["assignment"]
        kernel = nb.metadata.get("kernelspec", {}).get("name", "python3")
        if kernel not in ("python", "python3") or assignment in self.course.run_in_kernel:
            warning = f"{assignment} runs in an ordinary kernel, as you, with your files."
            if self.course.require_isolation:
                raise LabError(f"Isolation is required, and {warning}")
            self.log.warning("NOT ISOLATED: %s", warning)
            stock.preprocess(nb, resources)
            return
        runner, time_limit = shared_runner(self.course), stock.timeout or 3600
        source = self.notebook_in(self.folders.source_directory)
        if source.is_file():
            _try_on_source(source, source.stat().st_mtime_ns, runner, time_limit)
        _plan(nb).run(runner, files_for_cells(Path(resources["metadata"]["path"])), time_limit)
        if runner.warning:
            self.log.warning(runner.warning)


def _plan(notebook: NotebookNode) -> CellPlan:
    return CellPlan([cell for cell in notebook.cells if cell.cell_type == "code"])


@lru_cache(maxsize=32)
def _try_on_source(source: Path, _saved_at: int, runner: Runner, time_limit: float) -> None:
    plan = _plan(nbformat.read(source, 4))
    plan.run(runner, files_for_cells(source.parent), time_limit)
    plan.require_runnable(
        f'If it needs the network or other programs, list it under "run_in_kernel" in {SETTINGS}.'
    )
