"""Read a recording of code that was run as an answer."""

from grader.diagnosis.finding import Basis, Finding
from grader.diagnosis.wording import in_words


def error_or_output(recording):
    """The first test's error in words, or else what it printed."""
    first = next(iter(recording.values()))
    if first.stop:
        return in_words(Finding(Basis.ERROR, first.stop, first.details), first)
    return first.printed.strip()
