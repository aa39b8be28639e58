"""A TeX formula as a drawing, which needs no script, font or network to be seen."""

import re
from functools import lru_cache

from markupsafe import Markup

MAX_LENGTH = 400
_EM = 100  # the drawing's units

# matplotlib's mathtext has these under other names, or wants their braces.
_SYNONYMS = {
    **{"le": r"\leq", "ge": r"\geq", "iff": r"\Leftrightarrow", "implies": r"\Rightarrow"},
    **{"tfrac": r"\frac", "textbf": r"\mathbf", "textrm": r"\text", "texttt": r"\mathtt"},
    **{"lVert": r"\Vert", "rVert": r"\Vert", "lvert": r"\vert", "rvert": r"\vert"},
    **{"lt": "<", "gt": ">", "displaystyle": "", "limits": ""},
    **{size + side: "" for size in ("big", "Big", "bigg", "Bigg") for side in ("", "l", "r")},
}
_ARGUMENT = r"\s*(\\[A-Za-z]+|[^\W_])"
_STEPS = {1: "M", 2: "L", 3: "Q", 4: "C"}  # by matplotlib's codes; any other closes the shape


@lru_cache(maxsize=4096)
def drawn(tex: str) -> Markup | None:
    """An inline SVG in the text's colour. None past mathtext's TeX, or its font's alphabets."""
    if len(tex) > MAX_LENGTH or "$" in tex or max(tex, default="") > "\u22ff":
        return None
    # Here, since most answers hold no formula and matplotlib loads slowly.
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import TextPath

    try:
        font = FontProperties(math_fontfamily="stix")
        outline = TextPath((0, 0), f"${_respelled(tex)}$", size=_EM, prop=font, usetex=False)
        segments = list(outline.iter_segments(simplify=False))
    except Exception:  # matplotlib raises many kinds, and no formula may stop a class's grading
        return None
    shapes = [(_STEPS.get(int(code)), points.round().astype(int)) for points, code in segments]
    xs = [x for step, points in shapes if step for x in points[::2].tolist()]
    ys = [y for step, points in shapes if step for y in points[1::2].tolist()]
    if not xs:
        return None
    path = "".join(step + " ".join(map(str, xy.tolist())) if step else "Z" for step, xy in shapes)
    left, top, bottom = min(xs) - 4, max(ys) + 2, min(ys) - 2
    width, height = max(xs) + 4 - left, top - bottom
    return Markup(
        '<svg role="img" viewBox="{} {} {} {}" style="font-size:1.15em;width:{}em;max-width:100%;'
        'vertical-align:{}em"><title>{}</title>'
        '<path transform="scale(1 -1)" fill="currentColor" d="{}"/></svg>'
    ).format(left, -top, width, height, width / _EM, bottom / _EM, tex, path)


def _respelled(tex: str) -> str:
    tex = re.sub(r"\\([A-Za-z]+)", lambda name: _SYNONYMS.get(name[1], name[0]), tex)
    tex = re.sub(rf"(\\(?:sqrt|frac|mathbb|mathbf|mathcal))(?![A-Za-z]){_ARGUMENT}", r"\1{\2}", tex)
    tex = re.sub(rf"(\\frac\{{[^{{}}]*\}}){_ARGUMENT}", r"\1{\2}", tex)
    return " ".join(tex.replace(r"\operatorname*", r"\operatorname").split())
