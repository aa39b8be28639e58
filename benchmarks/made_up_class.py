"""A mixed class for one lesson, in which no two submissions share an answer's source."""

import random
import re
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell

from grader.classroom.demo import MadeUpNotebooks
from grader.lessons.lesson import Lesson
from grader.lessons.library import Library

# Of every 20 students. Mistakes and unusual answers are drawn from the catalogue.
MIX = ["right"] * 7 + ["unusual"] * 3 + ["messy"] * 2 + ["mistaken"] * 6 + ["unfinished", "typo"]


def write_class(library: Library, lesson: Lesson, released: Path, folder: Path, size: int) -> None:
    writer = MadeUpNotebooks(library, lesson, released)
    variants = {"mistaken": writer.catalogue.mistakes, "unusual": writer.catalogue.right_answers}
    for number in range(size):
        draw, kind = random.Random(number), MIX[number * 7 % len(MIX)]
        answers = writer.answers(*([draw.choice(variants[kind]).id] if kind in variants else []))
        if kind == "unfinished":
            del answers[lesson.code_names[-1]]
        elif kind == "typo":
            answers[lesson.code_names[-1]] += "\nprint("
        notebook = writer.notebook({name: _own(source, number) for name, source in answers.items()})
        if kind == "messy":
            notebook.cells.insert(3, new_code_cell("%matplotlib inline\nprint('x' * 10_000)"))
        (place := folder / f"s{number:04}" / lesson.name).mkdir(parents=True)
        nbformat.write(notebook, place / lesson.notebook_name)


def _own(source: str, number: int) -> str:
    """With a statement of its own in each function, so that no cache could serve two students."""
    return re.sub(r"(?m)^( +)return\b", rf"\1student = {number}\n\g<0>", source)
