"""Derive a lesson's manifest from its notebook and its tests."""

import ast
import re
from collections.abc import Collection
from pathlib import Path

from nbformat import NotebookNode

from grader.authoring.cells import grade_id
from grader.errors import LabError
from grader.lessons.lesson import CHECKPOINT, QUIZ, Exercise, Lesson, Signature


def describe_lesson(
    notebook: NotebookNode, folder: Path, suites: list[Path], parts: Collection[str]
) -> Lesson:
    """The lesson that a notebook and its suites define. `parts` names earlier exercises."""
    cells = {grade_id(cell): cell for cell in notebook.cells}
    tests = [
        [argument.arg for argument in node.args.args]
        for suite in suites
        for node in ast.parse(suite.read_bytes()).body
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")
    ]
    exercises: dict[str, Exercise] = {}
    section = ""
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            section = [section, *re.findall(r"(?m)^## (.+)", cell.source)][-1]
        elif (name := grade_id(cell)) and cell.metadata.nbgrader.solution:
            if f"{name}_tests" not in cells:
                raise LabError(f"{folder.name}: `{name}` has no test cell `{name}_tests`.")
            asked_for = {argument for test in tests if test[:1] == [name] for argument in test[1:]}
            exercises[name] = Exercise(
                name,
                float(cells[f"{name}_tests"].metadata.nbgrader.points),
                section,
                {} if name in (QUIZ, CHECKPOINT) else _calls(name, cell.source),
                list(cell.metadata.get("off_limits", [])),
                sorted(asked_for.intersection(parts)),
                name not in (QUIZ, CHECKPOINT) and _takes_tensors(cell.source),
            )
    title = notebook.cells[0].source.splitlines()[0].lstrip("# ")
    return Lesson(folder.name, title, exercises, _questions(notebook), folder)


def _calls(name: str, source: str) -> dict[str, Signature]:
    match ast.parse(source).body:
        case [ast.FunctionDef() as function] if function.name == name:
            return {name: _call(name, function)}
        case [ast.ClassDef() as module] if module.name == name:
            methods = [node for node in module.body if isinstance(node, ast.FunctionDef)]
            return {m.name: _call(name if m.name == "__init__" else m.name, m) for m in methods}
    raise LabError(f"The answer cell `{name}` must define `{name}` and nothing else.")


def _takes_tensors(source: str) -> bool:
    arguments = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.arg))
    return any(each.annotation and "Tensor" in ast.unparse(each.annotation) for each in arguments)


def _call(name: str, function: ast.FunctionDef) -> Signature:
    function.args.args = [ast.arg(a.arg) for a in function.args.args if a.arg != "self"]
    returns = ast.unparse(function.returns) if function.returns else "None"
    return Signature(f"{name}({ast.unparse(function.args)})", returns)


def _questions(notebook: NotebookNode) -> dict[str, str]:
    """From the cell above `quiz`: questions as `**1.** …`, and their options as `- **a)** …`."""
    ids = [grade_id(cell) for cell in notebook.cells]
    if QUIZ not in ids:
        return {}
    _, *pieces = re.split(r"(?m)^\*\*(\d+)\.\*\*", notebook.cells[ids.index(QUIZ) - 1].source)
    return {
        number: "".join(re.findall(r"(?m)^- \*\*([a-z])\)\*\*", text))
        for number, text in zip(pieces[::2], pieces[1::2], strict=True)
    }
