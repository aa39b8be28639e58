"""The files that a notebook for Colab carries, by their paths in an installation."""

import json
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from grader import content
from grader.checking.earlier_work import BUNDLE, EarlierWork
from grader.lab import tatoeba
from grader.lessons.lesson import MANIFEST, QUIZ, RECORDINGS, VISIBLE_TESTS, Lesson
from grader.lessons.library import Library
from grader.reading.answers import AnswerReader
from grader.reading.notebook import Cell, read_notebook

# The packages that a running lesson imports.
_FOR_LESSONS = ("reading", "lessons", "recording", "diagnosis", "checking", "lab", "student")


def what_a_lesson_needs(
    library: Library, lesson: Lesson, folders: Mapping[str, Path], revealed: Collection[Lesson]
) -> dict[str, bytes]:
    """`folders` has, by lesson, those that were handed out in place of the library's.

    Of the lessons in `revealed`, the references are carried, and no hidden test or quiz key.
    """
    files = {
        name: data
        for name, data in content.package_files().items()
        if name.count("/") == 1 or name.split("/")[1] in (*_FOR_LESSONS, content.IN_PACKAGE)
    }
    for each in library.lessons.values():
        place = f"{content.PLACE}/notebooks/{each.name}"
        folder = folders.get(each.name, each.folder)
        names = [MANIFEST, VISIBLE_TESTS, RECORDINGS] if each.name <= lesson.name else [MANIFEST]
        for name in names:
            source = folder if (folder / name).is_file() else each.folder
            files[f"{place}/{name}"] = (source / name).read_bytes()
    for each in revealed:
        cells = read_notebook(library.worked_notebook(each)).cells
        files[f"{content.PLACE}/solutions/{each.name}/{each.notebook_name}"] = _code_only(cells)
    return files


def without_unread_pairs(files: Mapping[str, bytes], notebook_text: str) -> Mapping[str, bytes]:
    """The sentence pairs outweigh all the rest, so only a notebook that names them gets them."""
    if "tatoeba" in notebook_text:
        return files
    return {name: data for name, data in files.items() if not name.endswith(tatoeba.FILE.name)}


def instructors_files(lesson: Lesson, folder: Path) -> dict[str, bytes]:
    """Those that have been added to the lesson in `folder`, such as data."""
    place = f"{content.PLACE}/notebooks/{lesson.name}"
    ours = {f"{place}/{name}" for name in lesson.files}
    return {name: data for name, data in content.files_in(folder, place) if name not in ours}


def earlier_answers(lesson: Lesson, work: EarlierWork) -> dict[str, bytes]:
    """The student's code for `lesson`. Empty if they have finished none of its exercises."""
    files: dict[str, bytes] = {}
    for path in work.places(lesson):
        cells = read_notebook(path).cells
        if any(map(AnswerReader(cells).is_finished, lesson.code_names)):
            name = f"{content.PLACE}/{content.CARRIED}/{path.name}"
            files.setdefault(name, path.read_bytes() if path.name == BUNDLE else _code_only(cells))
    return files


def _code_only(cells: Iterable[Cell]) -> bytes:
    """A notebook with only the cells that an answer could come from."""
    kept = [
        {
            "cell_type": cell.kind,
            "source": cell.source,
            "metadata": {"nbgrader": {"grade_id": cell.grade_id}},
        }
        for cell in cells
        if cell.kind == "code" or (cell.grade_id and "def " in cell.source)  # made text by a slip
        if cell.grade_id != QUIZ
    ]
    return json.dumps({"cells": kept}).encode()
