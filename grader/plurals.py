"""Counts in messages."""


def counted(number: float, one: str, many: str | None = None) -> str:
    """`counted(2, "mark")` is "2 marks". With a verb, give both: "student has", "students have"."""
    figure = f"{number:,}" if isinstance(number, int) else f"{number:g}"
    return f"{figure} {one if figure == '1' else many or f'{one}s'}"
