"""Whatever a student writes stays text in feedback, Formgrader and spreadsheets."""

import csv
from html.parser import HTMLParser
from pathlib import Path

import pytest
from nbconvert.exporters import HTMLExporter
from nbgrader.server_extensions.formgrader import handlers

from courses import visible_text
from grader.classroom.marking.escaping import as_harmless_markdown
from notebook_edits import solved
from processes import run_command

ATTACK = "<img src=x onerror=attack()>"
MARKDOWN = [
    ATTACK,
    "<script>attack()</script>",
    "[x](javascript:attack())",
    "[x]\n\n[x]: javascript:attack()",
    "![x](http://example.invalid/attack)",
    f"```\n```\n{ATTACK}",
    f"```mermaid\n</pre>{ATTACK}\n```",
    f"$$\n{ATTACK}\n$$",
    f"````\n{ATTACK}",
    f"$\\text{{</title>{ATTACK}}}$",
    f"<b>\n\n$$\n\n{ATTACK}\r\r{ATTACK}",
    '![" onerror="attack()](attachment:x.png)',
]


class Live(HTMLParser):
    """Gathers the parts of a page that a browser would act on."""

    def __init__(self, page):
        super().__init__()
        self.parts = []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.parts += [f"{key}={value}" for key, value in attrs if key != "data-link"]

    def handle_data(self, data):
        self.parts += [data] if self.lasttag == "script" and self.cdata_elem else []


def formgrader_page(room, student):
    config = room.setup.config
    config.HTMLExporter.template_name = "formgrade"
    config.HTMLExporter.extra_template_basedirs = [handlers.template_path]
    resources = {"student": student, "notebook_path": f"autograded/{student}", "index": 0}
    path = str(room.autograded(student))
    return HTMLExporter(config=config).from_filename(path, resources | {"total": 1})[0]


def test_in_pages(room):
    student = f'"> {ATTACK}'
    work = solved().write("softmax", f"def softmax(x, dim=-1):\n    raise ValueError('{ATTACK}')")
    work.write("why_scale", ATTACK).append("x", nbgrader={"grade_id": ATTACK})
    work.replace("attention", "@ v, weights", f"@ k, weights  # {ATTACK}")
    data = {"text/html": ATTACK, "image/png": f'" {ATTACK}', "application/javascript": "attack()"}
    work.cells[-1]["outputs"] = [{"output_type": "display_data", "data": data, "metadata": {}}]
    for source in MARKDOWN:
        work.insert("softmax", source, "markdown")
    room.grade_one(student, {f"{ATTACK}.ipynb": work.content})
    with room.gradebook() as gradebook:
        gradebook.find_student(student).first_name = ATTACK
        gradebook.find_comment("softmax", room.name, room.name, student).manual_comment = ATTACK
    room.grade(student)
    for page in (room.feedback(student), formgrader_page(room, student)):
        assert "onerror=attack()" in page
        assert f"→ return weights @ k, weights # {ATTACK}" in visible_text(page)
        assert [part for part in Live(page).parts if "attack" in part] == []
    assert "body img { max-width: 100% }" in page


@pytest.mark.parametrize(
    "source", ["If $d_k < 4$, **less** so.", "![sketch.png](attachment:1f.png)", "`x[0]`"]
)
def test_ordinary_markdown_is_left_alone(source):
    assert as_harmless_markdown(source) == source


@pytest.mark.slow
def test_in_spreadsheets(new_room):
    students = ["=1+1", "+1", "-1", "@sum", "Doe, Jane", "王小明", "a [b]"]
    for student in students:
        new_room.hand_in(student, solved())
    assert [entry.after for entry in new_room.grade().rows] == [12] * len(students)
    run_command(["nbgrader", "export"], new_room.root).check_returncode()
    with Path(new_room.root, "grades.csv").open(encoding="utf-8") as sheet:
        scores = {row["student_id"]: row["score"] for row in csv.DictReader(sheet)}
    assert scores == dict.fromkeys(["'=1+1", "'+1", "'-1", "'@sum", *students[4:]], "12.0")
