"""Run an answer's tests, and judge what they recorded."""

from dataclasses import replace

from grader.checking.keys import Key
from grader.diagnosis.verdict import Verdict
from grader.recording.job import Job, RunJob


def examine(key: Key, job: Job, run: RunJob) -> Verdict:
    name, recording = job.exercise.name, run(job)
    verdict = key.judge(name, recording)
    if len(job.suites) == 1:
        return verdict
    if verdict.results and all(r.passed or r.hidden for r in verdict.results):
        return replace(verdict, printed="")
    # The answer's own words are about to be quoted, and where it has seen the hidden tests, it
    # could have put them there.
    hidden = {test: recording[test] for test in recording if test.startswith("hidden::")}
    return key.judge(name, run(job.visible_only()) | hidden)
