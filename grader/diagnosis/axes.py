"""Speak of shapes and factors by the names of a test's sizes."""

import math
from collections.abc import Mapping, Sequence


class Axes:
    def __init__(self, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes

    def name_of(self, size: int) -> str | None:
        names = [name for name, value in self._sizes.items() if value == size]
        return names[0] if len(names) == 1 else None

    def shape(self, shape: Sequence[int]) -> str:
        sizes = [f"{name}={n}" if (name := self.name_of(n)) else str(n) for n in shape]
        return f"({', '.join(sizes)})"

    def axis(self, shape: Sequence[int], axis: int) -> str:
        name = self.name_of(shape[axis])
        last = "the last axis" if axis % len(shape) == len(shape) - 1 else f"axis {axis}"
        return f"{last} ({name})" if name else last

    def factor(self, factor: float) -> str:
        """Such as "0.354, which is 1/√d_k here"."""
        forms = {"{}": 1.0, "√{}": 0.5, "1/{}": -1.0, "1/√{}": -0.5}
        readings = [
            form.format(name)
            for name, size in self._sizes.items()
            for form, power in forms.items()
            if size > 1 and math.isclose(factor, size**power, rel_tol=1e-3)
        ]
        return f"{factor:.4g}" + (f", which is {' or '.join(readings)} here" if readings else "")

    def legend(self) -> str:
        sizes = ", ".join(f"{name}={size}" for name, size in self._sizes.items())
        return f"In this test {sizes}." if sizes else ""
