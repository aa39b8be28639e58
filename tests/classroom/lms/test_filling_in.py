"""`export --into`: the right column, on the right scale, and no cell of anyone else's."""

import io
import zipfile
from contextlib import chdir
from pathlib import Path

import nbformat
import pytest
from openpyxl import load_workbook

from courses import Instructor
from grader.classroom.lms.mark_column import is_for, title
from grader.classroom.results.canvas_feedback import for_canvas
from grader.errors import LabError
from lms_files import (
    BLACKBOARD,
    BRIGHTSPACE,
    CANVAS,
    GERMAN_SCALE,
    MOODLE,
    MOODLE_GRADEBOOK,
    PLAIN,
    workbook,
    zipped,
)
from notebook_edits import solved


@pytest.fixture(scope="module")
def graded(runner, tmp_path_factory):
    """Ada has 12 of 14, and nobody else has a mark."""
    room = Instructor(tmp_path_factory.mktemp("course"), runner)
    with chdir(room.root):
        room.enrol(PLAIN + "formula,=1+1,\n")
        room.enrol(CANVAS)
        files = {"l_101_54_checkpoint.safetensors": "", "l_101_55_x.ipynb": solved().content}
        room.attnlab("collect", 1, room.write("d.zip", zipped(files)))
    room.grade()
    return room


@pytest.fixture
def export(graded, monkeypatch):
    """Returns the filled copy, and what the command said."""
    monkeypatch.chdir(graded.root)
    Path("exported.json").unlink(missing_ok=True)

    def run(content, *options):
        suffix = "xlsx" if isinstance(content, bytes) else "csv"
        (copy := Path(f"lms-filled.{suffix}")).unlink(missing_ok=True)
        try:
            said = graded.attnlab(
                "export", "--into", graded.write(f"lms.{suffix}", content), *options
            )
        except LabError:
            assert not copy.exists()
            raise
        return load_workbook(copy) if suffix == "xlsx" else copy.read_bytes().decode(), said

    return run


@pytest.mark.parametrize(
    ("header", "fits"),
    [
        ("02_multi_head", True),
        ("Multi-head (41)", True),
        ("Lab 2: Multi-head attention [Total Pts: 10 Score] |17", True),
        ("Assignment: HW02 (Real)", True),
        ("Assignment 2 Points Grade <Numeric MaxPoints:10>", True),
        ("Week 2 Reading Quiz (500)", False),
        ("Lab 2 resit", False),
        ("Lab 2.1", False),
        ("Lab 12", False),
        ("Quiz: Lab 2 (Real)", False),
        ("02_multi_head quiz", False),
        ("02_multi_head/late_penalty", False),
        ("Lab 2 Current Score", False),
    ],
)
def test_a_word_more_is_another_assignment(header, fits):
    assert is_for("02_multi_head", "Lesson 2: Multi-head attention", title(header)) == fits


@pytest.mark.parametrize(
    ("sheet", "advice"),
    [
        (
            CANVAS.replace("Essay", "Week 1 Reading Quiz").replace("Lab 1", "Attention notebook"),
            "No column .* --column",
        ),
        (BLACKBOARD.replace("Attention", "Essay"), "No column .* --column"),
        (CANVAS.replace("Lab 1", "X").replace("Essay", "Week 1"), "9.50 for ada.* --column"),
        (MOODLE.replace("Submitted,,", "Submitted,55.00,"), "55.00 for ada.* --column"),
        (MOODLE_GRADEBOOK, "is not in the sheet.* --out-of POINTS"),
        (CANVAS.replace("14.00", ""), "--out-of"),
        (CANVAS.replace("14.00", "0.00"), "--out-of"),
        (CANVAS.replace("14.00", "1.000"), "--out-of"),
        (CANVAS.replace("    Points Possible,,,,,10.00,14.00,(read only)\r\n", ""), "--out-of"),
        (BLACKBOARD.replace("Total Pts", "Gesamtpunkte"), "--out-of"),
        (BRIGHTSPACE.replace("Points Grade", "Weighted Grade"), "--out-of"),
        ("id,Lab 1 (10)\nada,\n", "--out-of"),
        ("id,Lab 1\n,10\nada,\n", "--out-of"),
        ("id,Lab 1\nada,\nMaximum,10\n", "--out-of"),
        ("id,Lab 1,Out of\nada,,10\n", "--out-of"),
        (GERMAN_SCALE, '--scale "nein=0,ja=50"'),
        (BLACKBOARD.replace("Score", "Letter"), "--scale"),
        (BRIGHTSPACE.replace("Numeric", "PassFail"), "--scale"),
        ("id,Lab 1\nzed,\n", "Nobody .* is on the roster"),
    ],
    ids=lambda text: text[:12],
)
def test_what_is_unknown_is_asked_for(export, sheet, advice):
    with pytest.raises(LabError, match=advice):
        export(sheet)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--column", "Current Score", "--out-of", 100], "takes no marks"),
        (["--column", "SIS Login ID", "--out-of", 14, "--overwrite"], "takes no marks"),
        (["--out-of", 20], "is out of 14.00, not 20"),
        (["--scale", "=1+1=0"], "as a formula"),
        (["--scale", "Pass=50"], "a word for 0"),
        (["--out", "x.xlsx"], "same kind"),
    ],
)
def test_options_that_cant_be_right(export, options, cause):
    with pytest.raises(LabError, match=cause):
        export(CANVAS, *options)


@pytest.mark.parametrize(
    ("sheet", "options", "old", "new", "scale"),
    [
        (BRIGHTSPACE, [], "ada@example.org,,", "ada@example.org,8.57,", "from 14 to its 10 points"),
        (
            MOODLE_GRADEBOOK,
            ["--out-of", 7],
            "ada@example.org,-",
            "ada@example.org,6",
            "its 7 points",
        ),
        (GERMAN_SCALE, ["--scale", "nein=0,ja=85"], "Abgegeben,,", "Abgegeben,ja,", "from 85%"),
        (GERMAN_SCALE, ["--scale", "nein=0,ja=86"], "Abgegeben,,", "Abgegeben,nein,", "from 86%"),
        (BLACKBOARD.replace('""', "Needs Grading"), [], "Needs Grading", "12", "out of 14"),
        (
            "Kennung,Note\nada,\n",
            ["--id-column", "Kennung", "--column", "Note"],
            "a,",
            "a,12",
            "14",
        ),
    ],
    ids=["brightspace", "no maximum", "ja", "nein", "needs grading", "named columns"],
)
def test_marks_are_put_on_the_columns_scale(export, sheet, options, old, new, scale):
    filled, said = export(sheet, *options)
    assert filled == sheet.replace(old, new, 1)
    assert scale in said
    assert ": 1 cell changes." in said


def test_only_our_own_marks_are_replaced_unasked(export):
    def cell(before, *options, maximum="14.00"):
        sheet = CANVAS.replace("9.50,,", f"9.50,{before},").replace("14.00", maximum)
        filled, said = export(sheet, *options)
        return filled.splitlines()[2].split(",")[-2], said

    mark, said = cell("EX")
    assert (mark, 'ada: "EX" came from elsewhere, and stays' in said) == ("EX", True)
    assert cell("6.00", "--column", "Lab 1")[0] == "6.00"
    assert cell("", maximum="7")[0] == "6"
    mark, said = cell("6.00")  # as the LMS gives ours back
    assert (mark, "1 cell changes, of which 1 had a mark" in said) == ("12", True)
    assert "0 cells change, and 1 had the right mark" in cell("12.00")[1]
    assert cell("13.00")[0] == "13.00"
    mark, said = cell("13.00", "--overwrite")
    assert (mark, '12 replaces "13.00"' in said) == ("12", True)


def test_a_workbook_keeps_its_other_cells(export):
    rows = [["Marks"], ["id", "Lab 1", "Total", "Note"], ["ada", None, "=B3*2", "=typed as text"]]
    book = load_workbook(io.BytesIO(workbook(Plan=[["Week", 1]], Class=rows)))
    book["Class"]["D3"].data_type, book["Class"]["B3"].number_format = "s", "0.0"
    book.save(content := io.BytesIO())
    filled, _ = export(content.getvalue())
    cells = [(cell.value, cell.data_type) for cell in filled["Class"][3]]
    assert cells == [("ada", "s"), (12, "n"), ("=B3*2", "f"), ("=typed as text", "s")]
    assert (filled["Class"]["B3"].number_format, filled["Plan"]["B1"].value) == ("0.0", 1)
    assert export(content.getvalue(), "--column", "Total")[0]["Class"]["C3"].value == "=B3*2"


def test_names_stay_text_in_a_new_workbook(export, graded):
    graded.attnlab("export", "--out", "grades.xlsx")
    rows = {row[0].value: row for row in load_workbook("grades.xlsx").active}
    assert (rows["formula"][1].value, rows["formula"][1].data_type) == ("=1+1", "s")
    assert (rows["ada"][4].value, rows["formula"][4].value) == (12, None)


def test_canvas_gets_feedback_that_opens_under_the_uploads_name(export, graded):
    export(CANVAS, "--feedback")
    with zipfile.ZipFile(f"feedback-{graded.name}.zip") as archive:
        assert archive.namelist() == ["l_101_55_feedback.ipynb"]  # not 54, the checkpoint
        notebook = nbformat.reads(archive.read(archive.namelist()[0]).decode(), 4)
    nbformat.validate(notebook)
    page = notebook.cells[1].outputs[0].data["text/html"]
    assert ("<b>12</b> of 14" in page, "<style>" in page) == (True, False)


@pytest.mark.parametrize(
    ("stored", "uploads", "suffix"),
    [
        (".zip", ["x.zip"], ".zip"),
        (".pdf", ["x.pdf"], None),
        (".html", ["x.ipynb", "timestamp.txt"], ".ipynb"),
        (".html", ["x.ipynb", "checkpoint.safetensors"], None),
    ],
)
def test_other_uploads_to_canvas(tmp_path, stored, uploads, suffix):
    for name in [*uploads, ".page.html"]:
        (tmp_path / name).write_text("<p>Well done")
    file = for_canvas(f"l_1_2_feedback{stored}", tmp_path, [tmp_path / ".page.html"])
    assert (file and file[0]) == (suffix and f"l_1_2_feedback{suffix}")
