"""Mark a concept quiz."""

import ast
import re
from collections.abc import Mapping

from grader.checking.catalogue import load_catalogue
from grader.diagnosis.verdict import TestOutcome, Verdict, VerdictKind, not_started
from grader.errors import LabError
from grader.lessons.lesson import QUIZ, Lesson
from grader.lessons.library import Library
from grader.reading.cell_syntax import PARSING


def read_choices(source: str) -> object:
    """The value that `source` gives to `quiz`, found without running it."""
    choices: object = None
    with PARSING:
        tree = ast.parse(source)
    try:
        for node in tree.body:
            match node:
                case ast.Assign([ast.Name("quiz")], value) | ast.AnnAssign(
                    ast.Name("quiz"), _, ast.expr() as value
                ):
                    choices = ast.literal_eval(value)
                case ast.Assign([ast.Subscript(ast.Name("quiz"), number)], value):
                    if isinstance(choices, dict):
                        choices[ast.literal_eval(number)] = ast.literal_eval(value)
    except (ValueError, TypeError):
        raise LabError('Write each answer in `quiz` as a letter in quotes, as in 1: "a".') from None
    return choices


def mark_quiz(library: Library, lesson: Lesson, choices: object) -> Verdict:
    """The verdict on a quiz. Without the solutions, only whether each question is answered."""
    exercise = lesson.exercises[QUIZ]
    if not isinstance(choices, Mapping):
        problem = '`quiz` must be a dictionary from question numbers to letters, as in {1: "a"}.'
        return Verdict(exercise, VerdictKind.PROPERTY, explanation=problem)
    letters = {str(number): _letter(choice) for number, choice in choices.items()}
    if not any(letters.values()):
        return not_started(exercise, 'put a letter such as "a" beside each question\'s number.')
    can_mark = library.has_solutions(lesson)
    notes = load_catalogue(library, lesson).quiz_notes if can_mark else {}
    results = []
    for number, options in lesson.questions.items():
        title, letter = f"Question {number}", letters.get(number, "")
        if letter not in list(options):
            results.append(TestOutcome(title, False, f"Answer with one of {', '.join(options)}."))
        elif can_mark:
            note = notes[int(number)][letter]
            results.append(TestOutcome(title, letter == _key(library, lesson)[int(number)], note))
        else:
            results.append(TestOutcome(f"{title} is answered", True))
    wrong = [result for result in results if not result.passed]
    return Verdict(
        exercise,
        VerdictKind.PROPERTY if wrong else VerdictKind.PASSED,
        1 - len(wrong) / len(results),
        " ".join(f"{result.title}: {result.detail}" for result in wrong) or None,
        tuple(results),
        remark="" if can_mark else "Your choices are marked when you hand the lesson in.",
    )


def _key(library: Library, lesson: Lesson) -> Mapping[int, str]:
    key = read_choices(library.reference_answer(lesson, QUIZ).source)
    assert isinstance(key, Mapping)
    return key


def _letter(choice: object) -> str:
    """So that "B", " b" and "(b)" all mean b."""
    return re.sub(r"[\s().?]", "", str(choice or "")).lower()
