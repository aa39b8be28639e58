"""Show a written answer or a comment: its Markdown and formulas, and all else as it was typed."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape
from mdit_py_plugins.dollarmath import dollarmath_plugin

from grader.classroom.marking.escaping import as_harmless_markdown
from grader.classroom.marking.formulas import drawn

MAX_FORMULAS = 100  # that are drawn, in one text
MAX_LENGTH = 20_000  # a longer text is shown as typed

Attachments = Mapping[str, Mapping[str, str]]  # a cell's pasted pictures, as a notebook has them


def markdown_html(source: str, attachments: Attachments | None = None) -> Markup:
    """HTML and links stay text, and the only pictures are those that were pasted in."""
    if len(source) > MAX_LENGTH:
        return Markup('<div style="white-space:pre-wrap">{}</div>').format(source)
    return Markup(_TYPED.render(source, {"attachments": attachments or {}}))


@lru_cache(maxsize=1024)
def lesson_html(source: str) -> Markup:
    """A lesson's own text, whose lines are wrapped by hand, and which a whole class shares."""
    return Markup(_WRAPPED.render(source, {"attachments": {}}))


def _formula(_: object, tokens: Sequence[Token], index: int, __: object, env: Any) -> str:
    tex, signs = tokens[index].content.strip(), tokens[index].markup
    env["formulas"] = env.get("formulas", 0) + 1
    shown = drawn(tex) if env["formulas"] <= MAX_FORMULAS else None
    if shown is None:
        typed = f"{signs}{tex}{signs}"
        # Formgrader's MathJax knows more TeX, when it is online.
        kind = "tex2jax_process" if as_harmless_markdown(typed) == typed else ""
        shown = Markup('<span class="{}">{}</span>').format(kind, typed)
    if signs == "$":
        return str(shown)
    return f'<span style="display:block;text-align:center;margin:.5em 0">{shown}</span>'


def _picture(_: object, tokens: Sequence[Token], index: int, __: object, env: Any) -> str:
    words, address = tokens[index].content, unquote(str(tokens[index].attrs["src"]))
    pasted = env["attachments"].get(address.removeprefix("attachment:"), {})
    env["shown"] = [*env.get("shown", []), address]
    for kind in ("image/png", "image/jpeg"):
        # Once only, or a short text could repeat one picture into gigabytes.
        if kind in pasted and env["shown"].count(address) == 1:
            data = re.sub(r"\s", "", pasted[kind])
            return str(Markup('<img alt="{}" src="data:{};base64,{}">').format(words, kind, data))
    return str(escape(f"![{words}]({address})"))


def _parser(keeps_line_breaks: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": keeps_line_breaks})
    parser.enable(["table", "strikethrough"]).disable(["link", "autolink", "reference"])
    parser.use(dollarmath_plugin, allow_labels=False, double_inline=True)
    for kind in ("math_inline", "math_inline_double", "math_block"):
        parser.add_render_rule(kind, _formula)
    parser.add_render_rule("image", _picture)
    return parser


_TYPED, _WRAPPED = _parser(keeps_line_breaks=True), _parser(keeps_line_breaks=False)
