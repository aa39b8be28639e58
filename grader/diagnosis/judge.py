"""Compare a recording with the reference's, and choose the finding to lead with. Runs no answer."""

from collections.abc import Callable

import numpy as np

from grader.diagnosis.compare import close
from grader.diagnosis.faults import find_fault
from grader.diagnosis.finding import Basis, Finding
from grader.diagnosis.fingerprints import Fingerprint, recognise
from grader.diagnosis.verdict import Picture, TestOutcome, Verdict, VerdictKind, not_started
from grader.diagnosis.wording import in_words
from grader.lessons.lesson import Exercise
from grader.recording.recording import RecordedTest, Recording, Stop

_PICTURED = ("weights", "mask", "table", "matrix")
_PICTURE_ROWS, _PICTURE_COLUMNS = 12, 16
_PROMISES = (Basis.CLAIM, Basis.CHANGED_INPUT, Basis.CONTRACT)


def judge(
    exercise: Exercise,
    recording: Recording,
    expected: Recording,
    known_mistakes: Callable[[], list[Fingerprint]],
) -> Verdict:
    got = {test: recording.get(test, RecordedTest("")) for test in expected}
    visible = [test for test in expected if not expected[test].hidden]
    findings = {test: f for test in expected if (f := find_fault(got[test], expected[test]))}
    words = {test: in_words(finding, expected[test]) for test, finding in findings.items()}
    if visible and got[visible[0]].stop is Stop.STUB:
        return not_started(exercise, f"{words[visible[0]]} Replace that line with your code.")
    results = tuple(
        TestOutcome(recorded.title, test not in findings, words.get(test, ""), recorded.hidden)
        for test, recorded in expected.items()
    )
    printed = next((got[test].printed for test in visible if got[test].printed), "")
    if not findings:
        return Verdict(exercise, VerdictKind.PASSED, 1.0, None, results, printed=printed)
    kind, diagnosis = _diagnose(got, expected, findings, words, known_mistakes)
    credit = _credit(got, expected, findings)
    picture = _picture(got, expected, findings)
    return Verdict(exercise, kind, credit, diagnosis, results, picture, printed)


def _credit(got: Recording, expected: Recording, findings: dict[str, Finding]) -> float:
    passed = [recorded for test, recorded in expected.items() if test not in findings]
    if any(recorded.stop is Stop.OFF_LIMITS for recorded in got.values()):
        return 0.0
    if not any(recorded.drawn for recorded in passed):  # fixed examples alone can be hard-coded
        return 0.0
    return len(passed) / len(expected)


def _diagnose(
    got: Recording,
    expected: Recording,
    findings: dict[str, Finding],
    words: dict[str, str],
    known_mistakes: Callable[[], list[Fingerprint]],
) -> tuple[VerdictKind, str]:
    (test, first), *later = findings.items()
    for name in findings:
        if got[name].stop is Stop.OFF_LIMITS:
            return VerdictKind.PROPERTY, words[name]
    if first.basis in (Basis.CONTRACT, Basis.CHANGED_INPUT):
        return VerdictKind.PROPERTY, words[test]
    if name_of_mistake := recognise(got, list(findings), known_mistakes()):
        return VerdictKind.KNOWN, name_of_mistake
    # A test's hint speaks of what it adds to the tests before it, so it fits the first failure.
    fails_at_once = first.basis is Basis.ERROR and test == next(iter(expected))
    needs_no_hint = fails_at_once or first.basis in (Basis.CLAIM, Basis.SIDE_EFFECT)
    hint = "" if needs_no_hint else expected[test].hint
    if first.basis not in (Basis.PATTERN, Basis.ERROR, Basis.EXAMPLE):
        return VerdictKind.PROPERTY, _join(words[test], hint)
    # A promise broken in a later test may be the cause. A pattern there is only a clue.
    cause = next((words[name] for name, f in later if f.basis in _PROMISES), "")
    clues = (
        f"In the test “{expected[name].title}”, {words[name]}"
        for name, f in later
        if f.basis is Basis.PATTERN and not expected[name].hidden
    )
    if first.basis is Basis.PATTERN:
        return VerdictKind.PROPERTY, _join(words[test], hint, cause)
    if first.basis is Basis.ERROR:
        return VerdictKind.ERROR, _join(words[test], hint, cause and f"Also: {cause}")
    if cause:
        return VerdictKind.PROPERTY, _join(cause, hint)
    clue = next(clues, "")
    kind = VerdictKind.PROPERTY if hint or clue else VerdictKind.EXAMPLE
    return kind, _join(hint, words[test], clue)


def _join(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _picture(got: Recording, expected: Recording, findings: dict[str, Finding]) -> Picture | None:
    for test in findings:
        for name, value in expected[test].values.items():
            ours, theirs = value.array, getattr(got[test].values.get(name), "array", None)
            if expected[test].hidden or not name.startswith(_PICTURED):
                continue
            if ours is None or theirs is None or ours.ndim < 2 or ours.shape != theirs.shape:
                continue
            wrong = ~close(theirs, ours, value.tolerance)
            if wrong.any():
                leading = tuple(np.argwhere(wrong)[0][:-2].tolist())
                window = (*leading, slice(_PICTURE_ROWS), slice(_PICTURE_COLUMNS))
                label = f"{name}{list(leading) if leading else ''}"
                return Picture(label, theirs[window], ours[window], wrong[window])
    return None
