"""Say how an answer was read, wherever that could surprise its author."""

from collections.abc import Iterator, Sequence

from grader.diagnosis.verdict import Verdict, VerdictKind
from grader.lessons.lesson import QUIZ
from grader.reading.answers import Answer, AnswerReader, Place


def which_meaning(chosen: Answer, meanings: Sequence[Answer]) -> Iterator[str]:
    """Which one counts, if the name has several."""
    name = chosen.name
    if chosen.place is Place.DEFINITION:
        if any(_lines(other) != _lines(chosen) for other in meanings):
            yield (
                f"`{name}` counts as it stood at its last definition. What it means when the "
                "notebook is run from top to bottom does no better."
            )
    elif any(o.place is not Place.DEFINITION and _lines(o) != _lines(chosen) for o in meanings):
        where = "at the end" if chosen.place is Place.END else "at its check"
        yield (
            f"`{name}` means one thing at its check and another at the end of the notebook. "
            f"The one {where} counts, as the other does no better."
        )


def what_was_missed(
    reader: AnswerReader, meanings: Sequence[Answer], verdict: Verdict
) -> Iterator[str]:
    """For an answer that lost points: what the kernel may have had, and grading has not."""
    name = verdict.exercise.name
    if verdict.passed or verdict.kind is VerdictKind.WAITING:
        return
    yield from (gap for gap in reader.gaps(name, meanings) if gap != verdict.explanation)
    # A quiz's check may only have said that every question is answered.
    fails_visibly = name != QUIZ and any(not (r.passed or r.hidden) for r in verdict.results)
    if (fails_visibly or not verdict.results) and reader.shows_a_pass(name):
        yield (
            f"The saved output of `check({name})` shows a pass, but the code in the file does not "
            "pass. Grading sees nothing that was only in the kernel, such as a deleted cell."
        )


def _lines(answer: Answer) -> set[str]:
    """A repeated cell, or one more `import a.b`, makes no new meaning."""
    return {line for line in answer.source.split("\n") if line and not line.startswith("import ")}
