"""Is every known mistake caught and named, and every right answer accepted, on secret seeds?

It also judges each named mistake with its own fingerprint withheld, as if it were unknown.
"""

import argparse
import secrets
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import torch

from grader.authoring.audit import audit_results, run_once
from grader.checking.catalogue import Mistake, RightAnswer
from grader.checking.keys import RecordedKey
from grader.diagnosis.judge import judge
from grader.diagnosis.verdict import VerdictKind
from grader.lessons.library import installed

WITHHELD = "with its fingerprint withheld"


def measure(name: str, seed: int) -> tuple[Counter[str], dict[str, float]]:
    """The counts, and each entry's credit."""
    torch.set_num_threads(1)
    library = installed()
    key = RecordedKey(library, library.lesson(name), seed, run_once())
    counts: Counter[str] = Counter()
    earned = {}
    for result in audit_results(library, key):
        variant, verdict = result.variant, result.verdict
        earned[variant.id] = verdict.credit
        if result.fault:
            print(f"{name}, seed {seed}: {variant.id} {result.fault}", flush=True)
        if isinstance(variant, RightAnswer):
            counts.update({"right answers": 1, "right answers accepted": verdict.passed})
            continue
        counts.update({"mistakes": 1, "mistakes caught": not verdict.passed})
        counts.update({"mistakes given their diagnosis": result.fault is None})
        if isinstance(variant, Mistake):
            counts.update([WITHHELD, f"{WITHHELD}: {kind_if_unknown(key, variant)}"])
    return counts, earned


def kind_if_unknown(key: RecordedKey, mistake: Mistake) -> str:
    name = mistake.exercise
    others = [known for known in key.fingerprints(name) if known.diagnosis != mistake.diagnosis]
    recording = key.record(mistake.program(installed(), key.lesson))
    kind = judge(key.lesson.exercises[name], recording, key.expected(name), lambda: others).kind
    return "another mistake's name" if kind is VerdictKind.KNOWN else kind


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lessons", nargs="*", default=list(installed().lessons))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    seeds = [secrets.randbits(64) for _ in range(options.seeds)]
    with ProcessPoolExecutor(options.jobs) as pool:
        runs = [pool.submit(measure, name, seed) for seed, name in product(seeds, options.lessons)]
        total, earned = Counter[str](), defaultdict[str, set[float]](set)
        for counts, each in (run.result() for run in runs):
            total += counts
            for entry, credit in each.items():
                earned[entry].add(credit)
    varying = {entry: sorted(each) for entry, each in earned.items() if len(each) > 1}
    print(f"{len(varying)} of {len(earned)} entries' credit depends on the seed: {varying}")
    print(f"Over {options.seeds} secret seeds:")
    for label, count in sorted(total.items()):
        print(f"{count:7,}  {label}")
    flawless = (
        not varying
        and total["mistakes given their diagnosis"] == total["mistakes"]
        and total["right answers accepted"] == total["right answers"]
    )
    raise SystemExit(0 if flawless else 1)


if __name__ == "__main__":
    main()
