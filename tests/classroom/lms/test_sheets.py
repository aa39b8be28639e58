"""Sheets as Excel and the LMSs save them."""

import pytest

from grader.classroom.lms.people import people
from grader.classroom.lms.sheet import Sheet
from grader.errors import LabError
from lms_files import BLACKBOARD, CANVAS, GERMAN_MOODLE, MOODLE, PLAIN

SAVED = {
    "clean": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "semicolons": lambda text: text.replace(",", ";").encode(),
    "tabs": lambda text: text.replace(",", "\t").encode(),
    "sep-line": lambda text: ("sep=;\r\n" + text.replace(",", ";")).encode(),
    "capitals": lambda text: text.replace("id,name,email", " ID , Name,E-mail").encode(),
    "empty-rows": lambda text: text.replace("\n", "\n\n,,\n").encode(),
    "title": lambda text: ("Class list, spring; 2027,\n\n" + text).encode(),
    "old-mac": lambda text: text.replace("\n", "\r").encode(),
    "no-last-newline": lambda text: text.rstrip().encode(),
}


def read(tmp_path, content, encoding=None):
    (path := tmp_path / "sheet.csv").write_bytes(content)
    return Sheet.read(path, encoding)


def listed(sheet):
    return [(person.id, person.name) for _, person in people(sheet)]


@pytest.mark.parametrize("form", SAVED)
def test_however_it_was_saved(tmp_path, form):
    sheet = read(tmp_path, content := SAVED[form](PLAIN))
    assert listed(sheet) == [("ada", "Ada Lovelace"), ("xm_wang", "王小明")]
    assert sheet.with_fields({}) == content


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (CANVAS, ["ada", "xm_wang", "emmy"]),
        (BLACKBOARD, ["ada", "xm_wang"]),
        (MOODLE, ["ada@example.org", "wang@example.org"]),
        (GERMAN_MOODLE, ["ada@example.org", "wang@example.org"]),
    ],
    ids=["canvas", "blackboard", "moodle", "german moodle"],
)
def test_each_lms(tmp_path, text, ids):
    found = listed(read(tmp_path, text.encode()))
    assert [id for id, _ in found] == ids
    assert [name for _, name in found[:2]] == ["Ada Lovelace", "小明 王"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no header"),
        (b"ada,Ada Lovelace\n", "must name a column"),
        (b"PK\3\4", "Save the sheet as CSV"),
        ("id,name\nrené,René".encode("cp1252"), "--encoding cp1252"),
        (b"id,name\n,Ada", "line 2: Ada has no id"),
        (b"id,name\n2.02701E+11,Ada", "Excel has shortened"),
        (b'id,name\nada,"Ada\nbob,Bob\n', "not a sound CSV"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, content, cause):
    with pytest.raises(LabError, match=cause):
        listed(read(tmp_path, content))


def test_a_named_encoding(tmp_path):
    assert listed(read(tmp_path, "学号,姓名\n7,王小明".encode("gbk"), "gbk")) == [("7", "王小明")]


def test_a_roster_is_added_whole_or_not_at_all(instructor):
    for sheet, cause in [("../x,X", "folder's name"), ("ADA,Another", "again, after line 2")]:
        with pytest.raises(LabError, match=cause):
            instructor.enrol(f"{PLAIN}{sheet}\n")
    assert "Added 2 students" in instructor.enrol(PLAIN)
    assert "Added 0 students, and updated 2" in instructor.enrol(MOODLE)  # known by their emails
    assert "Added 1 students" in instructor.enrol(CANVAS)
    with instructor.gradebook() as gradebook:
        students = {s.id: (s.email, s.lms_user_id) for s in gradebook.students}
    assert students == {
        "ada": ("ada@example.org", "101"),
        "xm_wang": ("wang@example.org", "102"),
        "emmy": (None, "103"),
    }
