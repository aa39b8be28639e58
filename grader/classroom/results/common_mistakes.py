"""What went wrong in a class's answers, from its grading records."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import nbformat

from grader.checking.catalogue import Mistake, load_catalogue
from grader.classroom.marking.quiz_questions import Question, quiz_questions
from grader.classroom.marking.standing import Standing
from grader.diagnosis.verdict import VerdictKind
from grader.lessons.lesson import QUIZ, Lesson
from grader.lessons.library import Library

MAX_MISTAKES = 8
NOT_STARTED, SYNTAX_ERROR, UNTESTED = "not started", "a syntax error", "could not be tested"


@dataclass(frozen=True)
class CommonMistake:
    exercise: str
    name: str
    explanation: str = field(compare=False)  # the first student's
    section: str
    choice: str = ""  # in a quiz
    question: Question | None = field(default=None, compare=False)


def common_mistakes(
    graded: Mapping[str, Standing], library: Library, lesson: Lesson
) -> list[tuple[CommonMistake, list[str]]]:
    """The commonest first, each with those who made it."""
    known = [m for m in load_catalogue(library, lesson).mistakes if isinstance(m, Mistake)]
    names = {(mistake.exercise, mistake.diagnosis): mistake.id for mistake in reversed(known)}
    questions = quiz_questions(nbformat.read(lesson.folder / lesson.notebook_name, 4).cells)
    students: dict[CommonMistake, list[str]] = defaultdict(list)
    for student, standing in graded.items():
        for exercise, verdict in standing.record.exercises.items() if standing.record else ():
            is_quiz, section = exercise == QUIZ, lesson.exercises[exercise].section
            for mistake in (
                _in_quiz(verdict, section, questions)
                if is_quiz
                else _in_code(exercise, verdict, section, names)
            ):
                students[mistake].append(student)
    return sorted(students.items(), key=lambda item: -len(item[1]))[:MAX_MISTAKES]


def untested_answers(graded: Mapping[str, Standing]) -> dict[tuple[str, str], list[str]]:
    """By exercise and cause, those whose answer no test was run on."""
    students: dict[tuple[str, str], list[str]] = defaultdict(list)
    for student, standing in graded.items():
        for cell in standing.blank:
            students[cell, NOT_STARTED].append(student)
        for exercise, verdict in standing.record.exercises.items() if standing.record else ():
            if verdict["rung"] == VerdictKind.NOT_STARTED:
                students[exercise, NOT_STARTED].append(student)
            elif verdict["rung"] != VerdictKind.PASSED and not verdict["failed"]:
                is_syntax = f"`{exercise}` has a syntax error" in (verdict["diagnosis"] or "")
                students[exercise, SYNTAX_ERROR if is_syntax else UNTESTED].append(student)
    return dict(sorted(students.items(), key=lambda item: -len(item[1])))


def _in_quiz(
    verdict: Mapping[str, Any], section: str, questions: Mapping[str, Question]
) -> Iterator[CommonMistake]:
    for title in verdict["failed"]:
        # Older records have no notes, or no choices.
        note = verdict.get("notes", {}).get(title, verdict["diagnosis"] or "")
        choice = verdict.get("choices", {}).get(title)
        name = f"{title}, not answered" if choice == "" else title
        told = {None: f"For example, one was told: {note}", "": ""}.get(choice, note)
        yield CommonMistake(QUIZ, name, told, section, choice or "", questions.get(title))


def _in_code(
    exercise: str, verdict: Mapping[str, Any], section: str, names: Mapping[tuple[str, str], str]
) -> Iterator[CommonMistake]:
    diagnosis = verdict["diagnosis"] or ""
    if verdict["rung"] == VerdictKind.KNOWN:
        words = verdict.get("mistake", diagnosis)  # older records have none
        yield CommonMistake(exercise, names.get((exercise, words), "known"), words, section)
    elif verdict["failed"]:  # a diagnosis may quote a student's own code, so go by the test
        name = f"Fails “{verdict['failed'][0].rstrip('.')}”"
        yield CommonMistake(exercise, name, f"For example: {diagnosis}", section)
