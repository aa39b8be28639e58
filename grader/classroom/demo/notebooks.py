"""Submissions from students who don't exist, for the demonstration and the benchmarks."""

import copy
from collections.abc import Mapping
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from grader.authoring.cells import grade_id
from grader.checking.catalogue import load_catalogue
from grader.lessons.lesson import Lesson
from grader.lessons.library import Library


class MadeUpNotebooks:
    def __init__(self, library: Library, lesson: Lesson, released: Path) -> None:
        self.catalogue = load_catalogue(library, lesson)
        self._library = library
        self._lesson = lesson
        self._blank = nbformat.read(released, 4)
        worked = nbformat.read(library.worked_notebook(lesson), 4).cells
        self._right = {
            str(grade_id(c)): c.source for c in worked if grade_id(c) in lesson.exercises
        }

    def answers(self, *variants: str) -> dict[str, str]:
        """Each exercise's source: the reference's, but for these entries of the catalogue."""
        entries = {v.id: v for v in [*self.catalogue.mistakes, *self.catalogue.right_answers]}
        chosen = [entries[name] for name in variants]
        return self._right | {v.exercise: v.source(self._library, self._lesson) for v in chosen}

    def notebook(self, answers: Mapping[str, str]) -> NotebookNode:
        notebook: NotebookNode = copy.deepcopy(self._blank)
        for cell in notebook.cells:
            cell.source = answers.get(grade_id(cell) or "", cell.source)
        return notebook
