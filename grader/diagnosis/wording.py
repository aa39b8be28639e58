"""Put a finding into words, naming shapes and factors by the sizes of its test."""

import math
from collections import defaultdict
from collections.abc import Sequence
from string import Formatter
from typing import Any

import numpy as np

from grader.diagnosis.faults import MAX_LISTED
from grader.diagnosis.finding import Finding
from grader.diagnosis.sentences import SENTENCES
from grader.diagnosis.torch_errors import meaning_of
from grader.recording.recording import RecordedTest

MAX_MESSAGE = 300


def in_words(finding: Finding, test: RecordedTest) -> str:
    """`test` is the reference's recording of the one that failed."""
    sentence = _Wording(finding, test).sentence()
    about = f"`{finding.value}` " if finding.value else ""
    return about + sentence + (f" {in_words(finding.clue, test)}" if finding.clue else "")


class _Wording(Formatter):
    """In a sentence, `{got:shape}` is the fact `got`, as the method `as_shape` writes it."""

    def __init__(self, finding: Finding, test: RecordedTest) -> None:
        self._kind, self._sizes = finding.kind, test.sizes
        sizes = ", ".join(f"{name}={size}" for name, size in test.sizes.items())
        # An answer's process can leave a fact out.
        self._facts: dict[str, Any] = defaultdict(str, finding.facts, title=test.title)
        self._facts["call"] = test.call and f" for `{test.call}`"
        self._facts["legend"] = sizes and f" In this test {sizes}."

    def sentence(self) -> str:
        return self.vformat(SENTENCES[self._kind], (), self._facts)

    def format_field(self, value: Any, form: str) -> str:
        return getattr(self, f"as_{form}")(value) if form.isalpha() else format(value, form)

    def as_shape(self, shape: Sequence[int]) -> str:
        sizes = [f"{name}={n}" if (name := self._name_of(n)) else str(n) for n in shape]
        return f"({', '.join(sizes)})"

    def as_axis(self, place: tuple[Sequence[int], int]) -> str:
        shape, axis = place
        which = "the last axis" if axis % len(shape) == len(shape) - 1 else f"axis {axis}"
        return f"{which} ({name})" if (name := self._name_of(shape[axis])) else which

    def as_factor(self, factor: float) -> str:
        """Such as "0.354, which is 1/√d_k here"."""
        forms = {"{}": 1.0, "√{}": 0.5, "1/{}": -1.0, "1/√{}": -0.5}
        readings = [
            form.format(name)
            for name, size in self._sizes.items()
            for form, power in forms.items()
            if size > 1 and math.isclose(factor, size**power, rel_tol=1e-3)
        ]
        return f"{factor:.4g}" + (f", which is {' or '.join(readings)} here" if readings else "")

    def as_numbers(self, array: np.ndarray | np.generic) -> str:
        forms: Any = {"float_kind": "{:.5g}".format, "int_kind": str}
        text = np.array2string(
            np.asarray(array), separator=", ", threshold=2 * MAX_LISTED, formatter=forms
        )
        return " ".join(text.split())

    def as_names(self, names: list[str]) -> str:
        more = f" and {len(names) - 4} more" if len(names) > 4 else ""
        return ", ".join(f"`{name}`" for name in names[:4]) + more

    def as_indices(self, indices: list[int]) -> str:
        return ", ".join(map(str, indices[:6])) + (", …" if len(indices) > 6 else "")

    def as_slice(self, axis: int) -> str:
        return "row" if axis else "channel (position on the last axis)"

    def as_type(self, kind: str) -> str:
        return f"is {kind}" if kind else "has the wrong type"

    def as_at(self, line: str) -> str:
        return line and f" at your line `{line}`"

    def as_error(self, error: str) -> str:
        return f"{error}: {self._facts['message'][:MAX_MESSAGE]}".rstrip(": .")

    def as_meaning(self, message: str) -> str:
        return f" {meaning_of(message)}".rstrip()

    def _name_of(self, size: int) -> str | None:
        names = [name for name, value in self._sizes.items() if value == size]
        return names[0] if len(names) == 1 else None
