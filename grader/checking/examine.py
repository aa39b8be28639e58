"""Run an answer's tests, judge what they recorded, and look for the faulty line."""

from contextlib import suppress
from dataclasses import replace

from grader.checking.keys import Key, ShippedKey
from grader.diagnosis.judge import judge
from grader.diagnosis.lines.clues import clues_by_line
from grader.diagnosis.lines.listing import list_calls, list_code
from grader.diagnosis.lines.pointer import Pointer, point
from grader.diagnosis.lines.ranking import rank
from grader.diagnosis.lines.suspects import Comparison
from grader.diagnosis.verdict import TestOutcome, Verdict
from grader.errors import LabError
from grader.recording.job import Job, RunJob, Tracing
from grader.recording.recording import TOLERANCE, DeviceFault, RecordedTest
from grader.recording.tracing.trace import Trace


def examine(key: Key, job: Job, run: RunJob) -> Verdict:
    verdict = _judged(key, job, run)
    with suppress(Exception):  # tracing gives no points, so no failure of it may take any
        return _with_its_line(verdict, key.shipped, job, run)
    return verdict


def _judged(key: Key, job: Job, run: RunJob) -> Verdict:
    name, recording = job.exercise.name, run(job)
    if len(job.suites) == 1:
        return key.judge(name, recording)
    # Known mistakes are not sought yet: for a secret, each would have to be recorded first.
    graded = judge(key.lesson.exercises[name], recording, key.expected(name), list)
    if graded.results and all(r.passed or r.hidden for r in graded.results):
        return replace(graded, printed="")
    # The answer's own words are about to be quoted, and where it has seen the hidden tests, it
    # could have put them there. So the visible tests that gave such words run again, alone.
    outcomes = dict(zip(key.expected(name), graded.results, strict=False))
    quoted = tuple(
        test
        for test, expected in key.expected(name).items()
        if not expected.hidden
        and (test not in outcomes or not outcomes[test].passed or recording[test].printed)
    )
    again = replace(job.visible_only(), tests=quoted)
    with suppress(KeyError, LabError):  # what is shipped is damaged, or is for other tests
        if verdict := _as_check_says(graded, outcomes, key.shipped, again, run):
            return verdict
    kept = {test: recording[test] for test in recording if test not in quoted}
    return key.judge(name, run(again) | kept)


def _as_check_says(
    graded: Verdict, outcomes: dict[str, TestOutcome], key: ShippedKey, job: Job, run: RunJob
) -> Verdict | None:
    """The graded credit, with the public seed's diagnosis, if the same visible tests fail there."""
    name, hidden = job.exercise.name, [outcome for outcome in outcomes.values() if outcome.hidden]
    if graded.lead is None or list(key.expected(name)) != list(outcomes)[: -len(hidden) or None]:
        return None
    recording = run(replace(key.job(job.program, job.test_parts), tests=job.tests))
    missing = dict.fromkeys(job.tests, RecordedTest(""))
    public = key.judge(name, key.expected(name) | missing | recording)
    results = (*public.results, *hidden)
    if [r.passed for r in results] != [r.passed for r in graded.results]:
        return None
    return replace(public, credit=graded.credit, results=results)


def _with_its_line(verdict: Verdict, key: ShippedKey, job: Job, run: RunJob) -> Verdict:
    if (followed := follow(verdict, key, job, run)) is None:
        return verdict
    failed, pointer = followed
    if usual := key.usual_faults(job.exercise.name):
        pointer = rank(pointer, clues_by_line(verdict, failed, pointer, usual), failed.trace)
    if pointer is None:
        return replace(verdict, remark=list_calls(failed.trace, verdict.explanation or ""))
    lines = tuple(failed.trace.lines[line].text.strip() for line in pointer.lines)
    return replace(verdict, lines=lines, listing=list_code(pointer, failed))


def follow(
    verdict: Verdict, key: ShippedKey, job: Job, run: RunJob
) -> tuple[Comparison, Pointer | None] | None:
    """Trace the leading test on the public seed, for which the right answers' steps are shipped."""
    if verdict.lead is None or isinstance(verdict.lead[1].kind, DeviceFault):
        return None
    name, (test, finding) = job.exercise.name, verdict.lead
    if (right := key.right_steps(name, test)) is None:
        return None
    expected, public = key.expected(name), key.job(job.program, job.test_parts)

    def trace_of(test: str) -> Trace | None:
        recording = run(replace(public, tests=(test,), tracing=Tracing.WRONG))
        return recording.get(test, RecordedTest("")).trace

    def trace_of_the_test_before() -> Trace | None:
        before = list(expected)[: list(expected).index(test)]
        return trace_of(before[-1]) if before and verdict.results[len(before) - 1].passed else None

    if (trace := trace_of(test)) is None or not trace.calls:
        return None
    value = expected[test].values.get(finding.value)
    failed = Comparison(trace, right, value.tolerance if value else TOLERANCE)
    return failed, point(finding, failed, trace_of_the_test_before)
