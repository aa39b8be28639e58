"""The student's own code, with the shape that each line gives and the lines to look at."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from grader.diagnosis.lines.pointer import Pointer, Reason
from grader.diagnosis.lines.suspects import Comparison
from grader.diagnosis.sentences import LISTING_SENTENCES
from grader.diagnosis.verdict import LineMark, ListedLine, Listing
from grader.recording.tracing.trace import Step, StepKind, Summary, Trace

LINES_BEFORE, LINES_AFTER = 9, 5  # the first suspect
MAX_QUOTED = 300  # characters of calls
_ABOUT_VALUES = (Reason.FIRST_WRONG, Reason.OTHER_NUMBER, Reason.WRONG_RESULT)


def list_code(pointer: Pointer, failed: Comparison) -> Listing:
    lines = list(_lines(pointer, failed))
    marks = {line.mark for line in lines}
    sentences = [LISTING_SENTENCES[pointer.reason.name.lower().replace("_", " ")]]
    is_guess_at_values = pointer.reason is Reason.GUESS and failed.wrong_results(pointer.call)
    if (pointer.reason in _ABOUT_VALUES or is_guess_at_values) and not failed.right.is_random:
        sentences += _how_far(failed, pointer.call)
    sentences += [LISTING_SENTENCES["other suspects"]] * (LineMark.SUSPECT in marks)
    sentences += [LISTING_SENTENCES["good"]] * (LineMark.GOOD in marks)
    return Listing(failed.trace.calls[pointer.call].text, tuple(lines), " ".join(sentences))


def list_calls(trace: Trace, explanation: str) -> str:
    """For where no line can be shown: what a short test asks of the answer, to try by hand."""
    first, *later = texts = [call.text for call in trace.calls]
    if all(text.startswith(f"{first}.") for text in later):  # one object, and its methods
        later = [text.removeprefix(first) for text in later]
    quoted = ", then ".join(f"`{text}`" for text in (first, *later))
    if len(quoted) > MAX_QUOTED or any(f"`{text}`" in explanation for text in texts):
        return ""
    return LISTING_SENTENCES["calls"].format(quoted)


def _lines(pointer: Pointer, failed: Comparison) -> Iterator[ListedLine]:
    trace, first = failed.trace, pointer.lines[0]
    made: dict[int, list[int]] = defaultdict(list)
    for index, step in enumerate(trace.steps):
        if step.call == pointer.call and step.summary and step.kind is not StepKind.LAYER:
            made[step.line].append(index)
    results = {line: _results(trace, steps) for line, steps in made.items()}
    reached = made[first][-1] if made[first] else len(trace.steps)
    previous = None
    for index in _window(pointer, failed):
        if previous is not None and index != previous + 1:
            yield ListedLine("…")
        steps, mark, previous = results.get(index, []), LineMark.NONE, index
        if index in pointer.lines:
            mark = LineMark.FIRST if index == first else LineMark.SUSPECT
        elif steps and steps[0] < reached and all(map(failed.is_vouched_for, steps)):
            mark = LineMark.GOOD
        shown = dict.fromkeys(filter(None, (trace.steps[step].shown for step in steps)))
        is_unfinished = pointer.reason is Reason.RAISES and index == first
        beside = ", ".join(list(shown)[:3]) + ", …" * (len(shown) > 3)
        yield ListedLine(trace.lines[index].text, "" if is_unfinished else beside, mark)


def _results(trace: Trace, steps: list[int]) -> list[int]:
    """Of one line's steps, those that it assigns. If it assigns nothing, the last."""
    last = trace.steps[steps[-1]]
    text = trace.lines[last.line].text
    words = re.findall(r"[\w.]+", text)
    assigned = [index for word in words for index in steps if word in trace.steps[index].names]
    is_argument = not last.expression and "return" not in words
    if assigned or is_argument or re.match(r"[\w., ]+=[^=]", text):
        return list(dict.fromkeys(assigned))
    return steps[-1:]


def _window(pointer: Pointer, failed: Comparison) -> list[int]:
    lines, first = failed.trace.lines, pointer.lines[0]
    around = range(max(first - LINES_BEFORE, 0), min(first + LINES_AFTER + 1, len(lines)))
    near = [index for index in around if lines[index].block == lines[first].block]
    # Of a class, the method alone.
    starts = [i for i in near if i <= first and lines[i].text.startswith(("def ", "    def "))]
    start = starts[-1] if starts and not lines[near[0]].text.startswith("def ") else 0
    ends = [i for i in near if i > first and lines[i].text.startswith("    def ")]
    return sorted(
        {*(i for i in near if start <= i < min(ends, default=len(lines))), *pointer.lines}
    )


def _how_far(failed: Comparison, call: int) -> list[str]:
    """The last of the lesson's milestones that the answer reaches, and the one after it."""
    steps = [step for step in failed.trace.steps if step.call <= call and step.summary]
    # For each of a milestone's values: how many of its summary's four numbers some step has.
    found: dict[str, list[int]] = defaultdict(list)
    for words, summary in _distinct_milestones(failed, call):
        matches = (failed.matcher.near(step, [summary])[0] for step in steps)
        found[words].append(max((3 + int(m[3]) for m in matches if m[:3].all()), default=0))
    names = list(found)
    done = max((i + 1 for i, words in enumerate(names) if min(found[words]) == 4), default=0)
    # Numbers in a layout of their own may be right, and a later milestone then shows it.
    if done == len(names) or any(any(found[words]) for words in names[done + 1 :]):
        return []
    if done and _results_for(names[done - 1], failed, call):  # some other value equals it
        return []
    sentences = [LISTING_SENTENCES["matches"].format(names[done - 1])] if done else []
    counts = found[names[done]]
    # An input, or a value on the way, may have numbers that the result has lost.
    is_lost = not all(map(failed.matcher.has_numbers, _results_for(names[done], failed, call)))
    if not any(counts) or (all(counts) and not is_lost):
        kind = "misplaced" if all(counts) else "missing"
        sentences.append(LISTING_SENTENCES[kind].format(names[done]))
    return sentences


def _distinct_milestones(failed: Comparison, call: int) -> Iterator[tuple[str, Summary]]:
    """A summary can't tell a value from an input or earlier milestone whose axes it only moves."""
    before = [("", s.summary) for s in failed.trace.steps if s.kind is StepKind.INPUT and s.summary]
    for words, at, summary in failed.right.milestones:
        if at == call:
            if not any(x != words and np.allclose(summary, y, 1e-5, 1e-6) for x, y in before):
                yield words, summary
            before.append((words, summary))


def _results_for(milestone: str, failed: Comparison, call: int) -> list[Step]:
    """What the answer wrongly returns where the reference returns that value."""
    values = [summary for words, _, summary in failed.right.milestones if words == milestone]
    ours, wrong = failed.trace.calls[call].results, failed.wrong_results(call)
    theirs = zip(ours, failed.right.results[call], strict=False)
    return [failed.trace.steps[i] for i, (_, summary) in theirs if i in wrong and summary in values]
