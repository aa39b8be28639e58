"""One page that tells an instructor how the class did, and what to teach again."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from grader.checking.catalogue import Mistake, load_catalogue
from grader.classroom.course.roster import Roster
from grader.classroom.grade.submission_grader import checkpoint_digest
from grader.classroom.marking.pages import render
from grader.classroom.results.class_results import ClassResults
from grader.diagnosis.verdict import VerdictKind
from grader.lessons.lesson import CHECKPOINT, CHECKPOINT_FILE, QUIZ, Lesson
from grader.lessons.library import Library

MAX_MISTAKES = 8
MAX_BARS = 15


@dataclass(frozen=True)
class CommonMistake:
    exercise: str
    name: str
    explanation: str = field(compare=False)  # the first student's
    section: str


def report_page(
    course: str, lessons: Mapping[str, ClassResults], library: Library, roster: Roster
) -> str:
    sections = [_section(name, results, library, roster) for name, results in lessons.items()]
    return render("report.html", course=course, sections=sections)


def _section(name: str, results: ClassResults, library: Library, roster: Roster) -> dict[str, Any]:
    lesson, work = library.lessons.get(name), results.by_student
    graded = [result for result in work.values() if result.is_graded]
    totals = [result.total or 0 for result in graded]
    has_checkpoint = lesson is not None and CHECKPOINT in lesson.exercises
    concerns = [(student, note) for student, result in work.items() for note in result.concerns]
    return {
        "name": name,
        "title": lesson.title if lesson else name,
        "maximum": results.maximum,
        "graded": len(graded),
        "median": median(totals) if totals else 0,
        "late": sum(result.days_late > 0 for result in graded),
        "unmarked": len(results.unmarked),
        "missing": sorted(roster.people.keys() - work.keys()),
        "bars": _distribution(totals, results.maximum),
        "rates": _pass_rates(results),
        "mistakes": _common_mistakes(results, library, lesson) if lesson else [],
        "concerns": concerns,
        "twins": _same_weights(results, library.solutions / name) if has_checkpoint else None,
    }


def _pass_rates(results: ClassResults) -> dict[str, tuple[int, int]]:
    """How many have full marks, of how many. A written answer waits until marking has begun."""
    rates = {}
    for part, maximum in results.maxima.items():
        marks = [
            result.points[part] for result in results.by_student.values() if part in result.points
        ]
        marked = [mark for mark in marks if mark is not None]
        if marked and (marked == marks or any(marked)):
            rates[part.removesuffix("_tests")] = (
                sum(mark >= maximum for mark in marked),
                len(marked),
            )
    return rates


def _distribution(totals: list[float], maximum: float) -> dict[int, int]:
    """How many students reach each score, and not the next."""
    step = max(math.ceil(maximum / (MAX_BARS - 1)), 1)
    counts = dict.fromkeys(range(0, int(maximum) + 1, step), 0)
    for total in totals:
        counts[int(min(total, maximum) // step * step)] += 1
    return counts


def _common_mistakes(
    results: ClassResults, library: Library, lesson: Lesson
) -> list[tuple[CommonMistake, list[str]]]:
    known = [m for m in load_catalogue(library, lesson).mistakes if isinstance(m, Mistake)]
    names = {(mistake.exercise, mistake.diagnosis): mistake.id for mistake in reversed(known)}
    students: dict[CommonMistake, list[str]] = defaultdict(list)
    for student, result in results.by_student.items():
        for exercise, verdict in result.record.exercises.items() if result.record else ():
            for mistake in _mistakes_in(lesson, exercise, verdict, names):
                students[mistake].append(student)
    return sorted(students.items(), key=lambda item: -len(item[1]))[:MAX_MISTAKES]


def _mistakes_in(
    lesson: Lesson, exercise: str, verdict: Mapping[str, Any], names: Mapping[tuple[str, str], str]
) -> Iterator[CommonMistake]:
    section, diagnosis = lesson.exercises[exercise].section, verdict["diagnosis"] or ""
    if exercise == QUIZ:
        for question in verdict["failed"]:
            note = verdict.get("notes", {}).get(question, diagnosis)  # older records have none
            yield CommonMistake(exercise, question, f"For example, one was told: {note}", section)
    elif verdict["rung"] == VerdictKind.KNOWN:
        words = verdict.get("mistake", diagnosis)  # older records have none
        yield CommonMistake(exercise, names.get((exercise, words), "known"), words, section)
    elif verdict["failed"]:  # a diagnosis may quote a student's own code, so go by the test
        name = f"Fails “{verdict['failed'][0].rstrip('.')}”"
        yield CommonMistake(exercise, name, f"For example: {diagnosis}", section)


def _same_weights(results: ClassResults, solution: Path) -> list[list[str]]:
    ours = checkpoint_digest((solution / CHECKPOINT_FILE).read_bytes())
    owners: dict[str, list[str]] = defaultdict(list, {ours: ["the course's own solution"]})
    for student, result in results.by_student.items():
        if result.record and result.record.checkpoint:
            owners[result.record.checkpoint].append(student)
    return [group for group in owners.values() if len(group) > 1]
