"""Self-contained HTML pages. Whatever goes into one is escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from grader.classroom.marking.markdown import lesson_html, markdown_html
from grader.diagnosis.display import markup

_TEMPLATES = Environment(
    loader=PackageLoader("grader.classroom"),
    autoescape=True,
    trim_blocks=True,
    undefined=StrictUndefined,
    auto_reload=False,
)
_TEMPLATES.filters["number"] = lambda value: f"{round(value, 2):g}"
_TEMPLATES.filters["prose"] = lambda text: Markup(markup(text))
_TEMPLATES.filters["markdown"] = markdown_html
_TEMPLATES.filters["lesson_text"] = lesson_html


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
