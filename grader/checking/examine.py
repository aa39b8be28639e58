"""Run an answer's tests, judge what they recorded, and look for the faulty line."""

from contextlib import suppress
from dataclasses import replace

from grader.checking.keys import Key, ShippedKey
from grader.diagnosis.lines.listing import list_code
from grader.diagnosis.lines.pointer import point
from grader.diagnosis.lines.suspects import Comparison
from grader.diagnosis.verdict import Verdict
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
    verdict = key.judge(name, recording)
    if len(job.suites) == 1:
        return verdict
    if verdict.results and all(r.passed or r.hidden for r in verdict.results):
        return replace(verdict, printed="")
    # The answer's own words are about to be quoted, and where it has seen the hidden tests, it
    # could have put them there.
    tests = list(key.expected(name))
    passed = {test for test, result in zip(tests, verdict.results, strict=False) if result.passed}
    quoted = tuple(
        test
        for test in tests
        if not test.startswith("hidden::") and (test not in passed or recording[test].printed)
    )
    kept = {test: recording[test] for test in recording if test not in quoted}
    return key.judge(name, run(replace(job.visible_only(), tests=quoted)) | kept)


def _with_its_line(verdict: Verdict, key: ShippedKey, job: Job, run: RunJob) -> Verdict:
    """The trace is on the public seed, for which the right answers' steps are shipped."""
    if verdict.lead is None or isinstance(verdict.lead[1].kind, DeviceFault):
        return verdict
    name, (test, finding) = job.exercise.name, verdict.lead
    if (right := key.right_steps(name, test)) is None:
        return verdict
    expected, public = key.expected(name), key.job(job.program, job.test_parts)

    def trace_of(test: str) -> Trace | None:
        recording = run(replace(public, tests=(test,), tracing=Tracing.WRONG))
        return recording.get(test, RecordedTest("")).trace

    def trace_of_the_test_before() -> Trace | None:
        before = list(expected)[: list(expected).index(test)]
        return trace_of(before[-1]) if before and verdict.results[len(before) - 1].passed else None

    if (trace := trace_of(test)) is None:
        return verdict
    value = expected[test].values.get(finding.value)
    failed = Comparison(trace, right, value.tolerance if value else TOLERANCE)
    if (pointer := point(finding, failed, trace_of_the_test_before)) is None:
        return verdict
    lines = tuple(trace.lines[line].text.strip() for line in pointer.lines)
    return replace(verdict, lines=lines, listing=list_code(pointer, failed))
