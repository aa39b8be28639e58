"""Keep what a student wrote from acting in a marker's browser or spreadsheet."""

import re

ADDED = "added_by_student"  # in a cell's metadata

# Formgrader renders Markdown as it is. These are HTML, links, and MathJax's ways to make either.
_ACTIVE = re.compile(
    r"<[A-Za-z/!?]|\]\s*[(:]|\\(href|require|style|class|cssId|unicode|def|let|(re)?new\w+)\b"
)
_PASTED_PICTURE = re.compile(r"!\[[\w .-]*\]\(attachment:[\w.%-]+\)")


def as_harmless_markdown(source: str) -> str:
    """Prose and maths as they are. A cell with HTML or links is fenced, to show as typed."""
    if not _ACTIVE.search(_PASTED_PICTURE.sub("[]", source)):
        return source
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", source))])
    return "\n".join([f"{fence}text", source, fence, "", *_PASTED_PICTURE.findall(source)])


def as_typed(harmless: str) -> str:
    """The text that `as_harmless_markdown` was given."""
    fenced = re.match(r"(`{3,}+)text\n(.*)\n\1\n", harmless, re.DOTALL)
    return fenced[2] if fenced and as_harmless_markdown(fenced[2]) == harmless else harmless


def as_harmless_field(value: object) -> object:
    """`value`, with a quote before any text that a spreadsheet would run as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
