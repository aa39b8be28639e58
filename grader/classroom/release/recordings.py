"""Keep a lesson's visible tests and recordings in source/ in step with solutions/."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from grader.checking.catalogue import load_catalogue
from grader.checking.keys import PUBLIC_SEED, RecordedKey
from grader.classroom.course.folder import Course
from grader.errors import LabError
from grader.files import write_whole
from grader.lessons.lesson import CHECKPOINT, QUIZ, RECORDINGS, VISIBLE_TESTS, Lesson
from grader.lessons.library import Library, installed
from grader.recording.job import RunJob


def refresh_recordings(course: Course, lesson: Lesson, run: RunJob) -> Iterator[str]:
    """Record again if need be, so that `check` passes what grading passes. Needs the lock."""
    library = course.library
    graded_with = library.solutions / lesson.name / VISIBLE_TESTS
    given, tests = lesson.folder / VISIBLE_TESTS, graded_with.read_bytes()
    if given.read_bytes() != tests and given.stat().st_mtime > graded_with.stat().st_mtime:
        raise LabError(f"{given} has been edited, but grading uses {graded_with}. Copy it there.")
    if is_recorded(course, lesson):
        return
    yield "Recording the visible tests on the references in solutions/."
    key = RecordedKey(library, lesson, PUBLIC_SEED, run, hidden=False, strict=False)
    write_whole(lesson.folder / RECORDINGS, key.to_bytes())
    write_whole(given, tests)
    write_whole(_stamp_file(course, lesson), _stamp(library, lesson))
    if left_out := load_catalogue(library, lesson).unfitting(library, lesson):
        yield (
            "Left out of mistakes.py, as the reference's code differs: "
            f"{', '.join(entry.id for entry in left_out)}."
        )


def is_recorded(course: Course, lesson: Lesson) -> bool:
    """Whether its recordings come from today's solutions/: by a release, or as installed."""
    stamp, stock = _stamp(course.library, lesson), installed()
    with suppress(FileNotFoundError):
        if _stamp_file(course, lesson).read_bytes() == stamp:
            return True
    original = stock.lessons.get(lesson.name)
    return bool(original and stock.has_solutions(original) and _stamp(stock, original) == stamp)


def _stamp_file(course: Course, lesson: Lesson) -> Path:
    return course.records / f"{lesson.name}.recorded"


def _stamp(library: Library, lesson: Lesson) -> bytes:
    """A digest of the recordings and of all that they are made from, but no lesson's prose."""
    private, homes = library.solutions / lesson.name, library.parts_before(lesson)
    catalogue = load_catalogue(library, lesson).fitting(library, lesson)
    made_from: list[object] = [lesson.manifest()]
    for name, exercise in lesson.exercises.items():
        if name != QUIZ:
            reference = library.reference(lesson, name)
            made_from.append(reference.file if name == CHECKPOINT else reference)
        made_from += [library.reference(homes[part], part) for part in exercise.test_parts]
    # An entry may call an earlier part that the reference does not.
    entries = (*catalogue.mistakes, *catalogue.right_answers)
    made_from += [entry.program(library, lesson) for entry in entries]
    files = [private / "mistakes.py", private / VISIBLE_TESTS, lesson.folder / VISIBLE_TESTS]
    files += [path for path in [lesson.folder / RECORDINGS] if path.exists()]
    made_from += [hashlib.sha256(path.read_bytes()).digest() for path in files]
    return hashlib.sha256(repr(made_from).encode()).hexdigest().encode()
