"""The share of an exercise's points that a wrong answer earns."""

import re
from collections.abc import Mapping, Sequence

from grader.diagnosis.finding import Finding
from grader.recording.recording import DeviceFault, RecordedTest, Recording, Stop

SIDE_RULE_SHARE = 0.5
_SIDE_RULES = {
    *("changed input", "hidden changed input", "only the dtype", "hidden device"),
    *DeviceFault,
}
# How torch refuses a change to an input, or two dtypes in one operation.
_SIDE_ERROR = re.compile(r"in-?place operation|expected (scalar type|m1 and m2)|same dtype")


def credit(got: Recording, expected: Recording, faults: Mapping[str, Sequence[Finding]]) -> float:
    """`faults` has every finding of each test that failed."""
    if any(recorded.stop is Stop.OFF_LIMITS for recorded in got.values()):
        return 0.0
    passed = [test for test in expected if test not in faults]
    nearly = [test for test in faults if _breaks_only_side_rules(got[test], faults[test])]
    # An error shows no right values, so it counts only beside tests that do.
    shown = [test for test in passed + nearly if got[test].stop is None]
    if not any(expected[test].drawn for test in shown):  # fixed examples can be hard-coded
        return 0.0
    plain = len(passed) if any(expected[test].drawn for test in passed) else 0
    return max(plain, SIDE_RULE_SHARE * len(passed + nearly)) / len(expected)


def _breaks_only_side_rules(got: RecordedTest, findings: Sequence[Finding]) -> bool:
    others = [finding for finding in findings if finding.kind not in _SIDE_RULES]
    is_side_error = bool(_SIDE_ERROR.search(got.details.get("message", "")))
    return len(others) == is_side_error
