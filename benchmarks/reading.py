"""How long does a very long notebook take to read, against `ast.parse` on the same code?

Reading finds every meaning of one answer. The parser gets `pass` in place of each magic.
"""

import argparse
import ast
import re
import time
from collections.abc import Callable
from functools import partial

from grader.reading.answers import AnswerReader
from grader.reading.notebook import Cell

ANSWER = "def f(): return a"


def notebooks(lines: int) -> dict[str, list[str]]:
    """The cells of each kind, with about `lines` lines in all."""
    half = range(1, lines // 2)
    return {
        "199 magics": ["a = 1\n" * (lines - 199) + "!ls\n" * 199],
        "every other line a magic": ["a = 1\n%pwd\n" * (lines // 2)],
        "definitions": ["".join(f"def a{i}(x):\n    return x\n" for i in half)],
        "a chain of constants": ["a = 0\n" + "a = a + 1\n" * lines],
        "a chain of calls": [
            "".join(f"def a{i}():\n    return a{i - 1}()\n" for i in half) + f"a = a{half[-1]}()"
        ],
        "changes to one table": ["a = {}\n" + "".join(f"a[{i}] = 0\n" for i in range(lines))],
        "cells of five lines": [f"b{i} = {i}\n" * 5 for i in range(lines // 5)],
    }


def read(sources: list[str]) -> None:
    cells = [Cell(source) for source in (*sources, ANSWER, "check(f)")]
    assert AnswerReader(cells).meanings("f")


def parse(sources: list[str]) -> None:
    for source in sources:
        ast.parse(source)


def seconds(work: Callable[[], None]) -> float:
    """CPU time, the least of three."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=20_000)
    lines = parser.parse_args().lines
    shorter = notebooks(lines // 4)
    print("| Notebook | Reading | `ast.parse` | Ratio | Against a quarter of the lines |")
    for kind, sources in notebooks(lines).items():
        plain = [re.sub(r"(?m)^[%!].*", "pass", source) for source in sources]
        ours, theirs = seconds(partial(read, sources)), seconds(partial(parse, plain))
        growth = ours / seconds(partial(read, shorter[kind]))
        print(f"| {kind} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.0f} | {growth:.1f} |")


if __name__ == "__main__":
    main()
