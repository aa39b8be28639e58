"""Parse a cell as IPython would, leaving out its magics and shell commands."""

import ast
import re
import textwrap
import threading
from contextlib import suppress
from dataclasses import dataclass

# Before Python 3.11.8, two threads that build syntax trees at once can both fail.
PARSING = threading.Lock()

_RUN_THEIR_BODY = re.compile(r"(?:\s*+%%(?:time|capture|prun)\b.*)++")
_PROMPT = re.compile(r"(?m)^(>>>|\.\.\.|In \[\d+\]:| *+\.{3,}:)( |$)")
_TIMED = re.compile(r"([ \t]*+(?:[\w, ]++=[ \t]*+)?)%time[ \t]++")
_MAGIC = re.compile(
    r"""([ \t]*+)
    (?: [%!?] | [\w, ]++=[ \t]*+[%!] | [\w.]++\?++[ \t]*+$
      | (?:pip|conda|cd|ls)[ \t]++(?![-+*/|&@%]*+=|[(\[,:]) )
    (?:\\\n|.)*+""",
    re.VERBOSE | re.MULTILINE,
)
_TOKEN = re.compile(
    r"""\#.* | \\\n | [(\[{] | [)\]}] | \n
    | "{3}(?:[^"\\]++|\\[\s\S]|"(?!""))*+(?:"{3})? | "(?:[^"\\\n]++|\\[\s\S])*+"?
    | '{3}(?:[^'\\]++|\\[\s\S]|'(?!''))*+(?:'{3})? | '(?:[^'\\\n]++|\\[\s\S])*+'?""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class ParsedCell:
    tree: ast.Module
    text: str  # what the tree refers to, line for line with the cell
    magics: tuple[str, ...] = ()  # those that were left out


def parse_cell(source: str) -> ParsedCell:
    """Raises SyntaxError."""
    if wrappers := _RUN_THEIR_BODY.match(source):
        source = "\n" * wrappers[0].count("\n") + source[wrappers.end() :]
    if (opening := source.lstrip()).startswith("%%"):
        return ParsedCell(ast.Module([], []), "", (opening.partition("\n")[0],))
    text = textwrap.dedent(source)
    if opening.startswith((">>>", "In [")):
        text = _PROMPT.sub("", text)
    with suppress(SyntaxError):
        return ParsedCell(_parse(text), text)
    text, magics = _without_magics(text)
    return ParsedCell(_parse(text), text, tuple(magics))


def _parse(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except (RecursionError, MemoryError, ValueError):
        raise SyntaxError("the cell is nested too deeply, or is not text") from None


def _without_magics(text: str) -> tuple[str, list[str]]:
    """Only where a statement begins is there a magic: `% 2` may continue an expression."""
    kept, magics, start = [], [], 0
    while start < len(text):
        if timed := _TIMED.match(text, start):
            kept.append(timed[1])
            start = timed.end()
        if magic := _MAGIC.match(text, start):
            kept.append(f"{magic[1]}pass" + "\n" * magic[0].count("\n"))
            magics.append(magic[0].strip())
            start = magic.end()
        end = _end_of_statement(text, start)
        kept.append(text[start:end])
        start = end
    return "".join(kept), magics


def _end_of_statement(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token[0] == "\n" and depth <= 0:
            return token.end()
        depth += (token[0] in "([{") - (token[0] in ")]}")
    return len(text)
