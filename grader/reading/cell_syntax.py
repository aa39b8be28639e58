"""Parse a cell as IPython would, leaving out its magics and shell commands."""

import ast
import re
import textwrap
import threading
import warnings

MAX_MAGIC_LINES = 200

# Before Python 3.11.8, two threads that build syntax trees at once can both fail.
PARSING = threading.Lock()

_KEEPS_DEFINITIONS = re.compile(r"%%(time|capture|prun)\b")
_TIMED = re.compile(r"(\s*)%time\s+(.*)")
_MAGIC = re.compile(r"(\s*)([%!?]|[\w, ]+=\s*[%!]|[\w.]+\?+\s*$|(pip|conda|cd|ls)\s)")


def parse_cell(source: str) -> tuple[ast.Module, list[str]]:
    """The cell's syntax tree and the lines that it refers to. Raises SyntaxError."""
    opening = source.lstrip()
    if opening.startswith("%%") and not _KEEPS_DEFINITIONS.match(opening):
        source = ""
    lines = textwrap.dedent(source).split("\n")
    for _ in range(MAX_MAGIC_LINES):
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse("\n".join(lines)), lines
        except (RecursionError, MemoryError, ValueError):
            raise SyntaxError("the cell is nested too deeply, or is not text") from None
        except SyntaxError as error:
            # Only the line that Python refuses is a magic: `% 2` may continue an expression.
            index = min(error.lineno or 1, len(lines)) - 1
            if timed := _TIMED.match(lines[index]):
                lines[index] = timed[1] + timed[2]
            elif magic := _MAGIC.match(lines[index]):
                lines[index] = magic[1] + "pass"
            else:
                raise
    raise SyntaxError(f"the cell has more than {MAX_MAGIC_LINES} magics")
