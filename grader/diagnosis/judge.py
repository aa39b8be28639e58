"""Compare a recording with the reference's, and choose the finding to lead with. Runs no answer."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from grader.diagnosis.compare import close
from grader.diagnosis.credit import credit
from grader.diagnosis.faults import find_faults, wrong_values
from grader.diagnosis.finding import Basis, Finding
from grader.diagnosis.fingerprints import Fingerprint, recognise
from grader.diagnosis.hints import hint_for
from grader.diagnosis.verdict import Picture, TestOutcome, Verdict, VerdictKind, not_started
from grader.diagnosis.wording import in_words
from grader.lessons.lesson import Exercise
from grader.recording.recording import RecordedTest, Recording, Stop

_PICTURED = ("weights", "mask", "table", "matrix")
_PICTURE_ROWS, _PICTURE_COLUMNS = 12, 16
_HOW_TO_START = "Replace that line with your code, and run its cell before you check it."
_PROMISES = (Basis.CLAIM, Basis.CHANGED_INPUT, Basis.CONTRACT)


def judge(
    exercise: Exercise,
    recording: Recording,
    expected: Recording,
    known_mistakes: Callable[[], list[Fingerprint]],
) -> Verdict:
    got = {test: recording.get(test, RecordedTest("")) for test in expected}
    visible = [test for test in expected if not expected[test].hidden]
    faults = {test: f for test in expected if (f := find_faults(got[test], expected[test]))}
    findings = {test: each[0] for test, each in faults.items()}
    words = {test: in_words(finding, expected[test]) for test, finding in findings.items()}
    if visible and got[visible[0]].stop is Stop.STUB:
        return not_started(exercise, f"{words[visible[0]]} {_HOW_TO_START}")
    results = tuple(
        TestOutcome(recorded.title, False, words[test], recorded.hidden, findings[test].kind)
        if test in findings
        else TestOutcome(recorded.title, True, hidden=recorded.hidden)
        for test, recorded in expected.items()
    )
    printed = next((got[test].printed for test in visible if got[test].printed), "")
    if not findings:
        return Verdict(exercise, VerdictKind.PASSED, 1.0, None, results, printed=printed)
    verdict = Verdict(exercise, VerdictKind.EXAMPLE, credit(got, expected, faults), None, results)
    first = next(iter(findings))
    is_about_numbers = findings[first].basis > Basis.CHANGED_INPUT
    picture = _picture(got[first], expected[first]) if is_about_numbers else None
    verdict = replace(verdict, picture=picture, printed=printed)
    return _diagnosed(verdict, got, expected, findings, words, known_mistakes)


def _diagnosed(
    verdict: Verdict,
    got: Recording,
    expected: Recording,
    findings: dict[str, Finding],
    words: dict[str, str],
    known_mistakes: Callable[[], list[Fingerprint]],
) -> Verdict:
    """`verdict`, with the one cause that leads."""

    def led_by(test: str, kind: VerdictKind, *sentences: str) -> Verdict:
        led = replace(verdict, kind=kind, explanation=_join(*sentences))
        lines = filter(None, (findings[test].facts.get(fact) for fact in ("origin", "line")))
        lead = None if expected[test].hidden else (test, findings[test])
        return replace(led, lead=lead, lines=tuple(dict.fromkeys(lines)))

    def in_test(test: str) -> str:
        return f"In the test “{expected[test].title.rstrip('.')}”:"

    (test, first), *later = findings.items()
    for name in findings:
        if got[name].stop is Stop.OFF_LIMITS:
            return led_by(name, VerdictKind.PROPERTY, words[name])
    if first.basis in (Basis.CONTRACT, Basis.CHANGED_INPUT):
        return led_by(test, VerdictKind.PROPERTY, words[test])
    wrong = {name: wrong_values(got[name], expected[name]) for name in findings}
    if known := recognise(got, wrong, known_mistakes()):
        scope = "" if known.explains_all else in_test(test)
        named = led_by(test, VerdictKind.KNOWN, scope, known.diagnosis)
        return replace(named, mistake=known.diagnosis)
    hint = hint_for(first, expected[test].hint, test == next(iter(expected)))
    if first.basis is Basis.ERROR:
        return led_by(test, VerdictKind.ERROR, words[test], hint)
    if first.basis is not Basis.EXAMPLE:
        return led_by(test, VerdictKind.PROPERTY, words[test], hint)
    # Wrong numbers alone say little. A promise that a later test saw broken says more.
    for name, finding in later:
        if finding.basis in _PROMISES:
            return led_by(test, VerdictKind.PROPERTY, in_test(name), words[name])
    kind = VerdictKind.PROPERTY if hint else VerdictKind.EXAMPLE
    return led_by(test, kind, words[test], hint)


def _join(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _picture(got: RecordedTest, expected: RecordedTest) -> Picture | None:
    for name, value in expected.values.items():
        ours, theirs = value.array, getattr(got.values.get(name), "array", None)
        if expected.hidden or not name.startswith(_PICTURED):
            continue
        if ours is None or theirs is None or ours.ndim < 2 or ours.shape != theirs.shape:
            continue
        if (wrong := ~close(theirs, ours, value.tolerance)).any():
            leading = tuple(np.argwhere(wrong)[0][:-2].tolist())
            window = (*leading, slice(_PICTURE_ROWS), slice(_PICTURE_COLUMNS))
            noun = next(noun for noun in _PICTURED if name.startswith(noun))
            label = f"{noun}{list(leading) if leading else ''}"
            return Picture(label, theirs[window], ours[window], wrong[window])
    return None
