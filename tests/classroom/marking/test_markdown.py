import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grader.classroom.marking.escaping import as_harmless_markdown, as_typed
from grader.classroom.marking.formulas import MAX_LENGTH, drawn
from grader.classroom.marking.markdown import MAX_FORMULAS, markdown_html

PIECES = ["`", "```", "```text\n", "\n", "<b", "](", "x", "![a](attachment:a.png)", "\n```\n"]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_a_fenced_answer_is_got_back_as_typed(source):
    assert as_typed(as_harmless_markdown(source)) == source


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("**Each** has 0<w<1", "<strong>Each</strong> has 0&lt;w&lt;1"),
        ("[0, 1]: the range", "<p>[0, 1]: the range</p>"),
        ("f[i](x) and <https://a.invalid>", "f[i](x) and &lt;https://a.invalid&gt;"),
        ("one\ntwo", "one<br />\ntwo"),
        ("- `q @ k`", "<li><code>q @ k</code></li>"),
        ("![x](http://a.invalid/x.png)", "<p>![x](http://a.invalid/x.png)</p>"),
        (r"$\href{x}{<b>}$", r'<span class="">$\href{x}{&lt;b&gt;}$</span>'),
        (r"$\begin{matrix}1\end{matrix}$", r"$\begin{matrix}1\end{matrix}$"),
        ("$0<w<1$", "<title>0&lt;w&lt;1</title>"),
        ("$$\na\n- b\n$$", "<title>a\n- b</title>"),
        ("$$a$$ and so on", "and so on"),
    ],
)
def test_markdown_is_shown_and_the_rest_stays_text(source, shown):
    assert shown in markdown_html(source)


@pytest.mark.parametrize(
    ("typed", "same"),
    [
        (r"\sqrt d", r"\sqrt{d}"),
        (r"\frac12", r"\frac{1}{2}"),
        (r"\tfrac{1}n", r"\frac{1}{n}"),
        (r"a \le \big(b\big)", r"a \leq (b)"),
        (r"\mathbb E[q]", r"\mathbb{E}[q]"),
    ],
)
def test_texs_short_forms_are_drawn_as_the_long_ones(typed, same):
    shapes = [re.search(' d="(.+?)"', drawn(tex))[1] for tex in (typed, same, "x")]
    assert shapes[0] == shapes[1] != shapes[2]


@pytest.mark.parametrize("tex", ["", r"\,", "{" * 300, r"\text{王}", "x" * (MAX_LENGTH + 1)])
def test_what_cannot_be_drawn_is_not(tex):
    assert drawn(tex) is None


def test_a_short_text_makes_no_huge_page():
    assert markdown_html("$x$ " * 1000).count("<svg") == MAX_FORMULAS
    page = markdown_html("![a](attachment:a.png) " * 100, {"a.png": {"image/png": "AAAA"}})
    assert page.count('<img alt="a" src="data:image/png;base64,AAAA">') == 1
