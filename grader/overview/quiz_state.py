"""How far a saved quiz has got. Nothing has to run for that."""

from dataclasses import dataclass

from grader.checking.quiz import mark_quiz, read_choices
from grader.diagnosis.verdict import VerdictKind
from grader.errors import LabError
from grader.lessons.lesson import QUIZ, Lesson
from grader.lessons.library import Library
from grader.reading.answers import AnswerReader


@dataclass(frozen=True)
class QuizState:
    words: str = "not answered"
    is_done: bool = False
    is_marked: bool = False  # compared with the key, which a kit does not have


def quiz_state(library: Library, lesson: Lesson, reader: AnswerReader) -> QuizState:
    unreadable = QuizState("can't be read")
    try:
        answer = reader.answer(QUIZ)
        if answer is None or not answer.finished:
            return unreadable if reader.syntax_error(QUIZ) else QuizState()
        verdict = mark_quiz(library, lesson, read_choices(answer.source))
    except LabError:
        return unreadable
    if not verdict.results:
        return QuizState() if verdict.kind is VerdictKind.NOT_STARTED else unreadable
    is_marked = library.has_solutions(lesson)
    count = f"{sum(result.passed for result in verdict.results)} of {len(verdict.results)}"
    words = f"{count} right" if is_marked else f"{count} answered, not marked"
    return QuizState(words, verdict.passed, is_marked)
