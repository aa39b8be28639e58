"""When an answer's cell does not parse, let its check say so instead of raising a NameError."""

import sys
from typing import Any

from grader.reading.gaps import BrokenCell
from grader.reading.notebook import Cell
from grader.student.earlier import Missing
from grader.student.session import current_session


def watch_for_syntax_errors() -> None:
    shell = _shell()
    if shell and _stand_in_for_answers not in shell.events.callbacks["post_run_cell"]:
        shell.events.register("post_run_cell", _stand_in_for_answers)


def _shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


def _stand_in_for_answers(result: Any) -> None:
    if not isinstance(error := getattr(result, "error_before_exec", None), SyntaxError):
        return
    scope: dict[str, Any] = _shell().user_ns
    cell = BrokenCell(Cell(result.info.raw_cell), error)
    for name in cell.names & current_session().lesson.exercises.keys():
        if isinstance(scope.get(name, Missing("")), Missing):  # an older version stays
            scope[name] = Missing(cell.sentence(name))
