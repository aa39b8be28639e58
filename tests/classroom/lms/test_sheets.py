"""Sheets as Excel and the LMSs save them."""

import io
from datetime import datetime

import pytest
from openpyxl import load_workbook

from grader.classroom.lms.people import people
from grader.classroom.lms.sheet import Sheet
from grader.classroom.lms.written_times import written_time
from grader.errors import LabError
from lms_files import (
    BLACKBOARD,
    BRIGHTSPACE,
    CANVAS,
    GERMAN_MOODLE,
    GERMAN_SCALE,
    MOODLE,
    MOODLE_GRADEBOOK,
    PLAIN,
    workbook,
    zipped,
)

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


def read(tmp_path, content, encoding=None, **options):
    (path := tmp_path / "sheet.csv").write_bytes(content)
    return Sheet.read(path, encoding, **options)


def listed(sheet):
    return [(person.id, person.name) for _, person in people(sheet).found]


@pytest.mark.parametrize("form", SAVED)
def test_however_it_was_saved(tmp_path, form):
    sheet = read(tmp_path, content := SAVED[form](PLAIN))
    assert listed(sheet) == [("ada", "Ada Lovelace"), ("xm_wang", "王小明")]
    assert sheet.file.with_fields({}) == content


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (CANVAS, ["ada", "xm_wang", "emmy"]),
        (BLACKBOARD, ["ada", "xm_wang"]),
        (MOODLE, ["ada@example.org", "wang@example.org"]),
        (GERMAN_MOODLE, ["ada@example.org", "wang@example.org"]),
        (GERMAN_SCALE, ["ada@example.org", "wang@example.org"]),
        (GERMAN_MOODLE.replace("14,00", "14"), ["ada@example.org", "wang@example.org"]),
        (BLACKBOARD.replace('"ada"', "71.0"), ["71", "xm_wang"]),
        (MOODLE_GRADEBOOK, ["ada@example.org", "wang@example.org"]),
        (BRIGHTSPACE, ["ada", "xm_wang"]),
        (BRIGHTSPACE.replace("#ada", "#").replace("#xm_wang", ""), ["0071", "0072"]),
        (
            "LastName,FirstName,ID,SIS Login ID,Section,Lab 1 (41)\n,,,,,Manual Posting\n"
            "    Points Possible,,,,,14.00\nLovelace,Ada,101,ada,A,\n王,小明,102,,A,\n"
            "Student,Test,999,5f3a,A,\n",
            ["ada", "102"],
        ),
        (
            "Vorname,Name,Matrikelnummer\nAda,Lovelace,71\n小明,王,72\n",
            ["71", "72"],
        ),
        (
            "Identifiant,Nom complet,Statut,Note,Note maximale,Modifiable,Dernière modification\n"
            'Participant7,Ada Lovelace,Remis,,"20,00",Oui,-\n'
            'Participant8,小明 王,Remis,,"20,00",Oui,-\n',
            ["Ada Lovelace", "小明 王"],
        ),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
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
        (b"PK\3\4", "not a sound .xlsx"),
        (zipped({"content.xml": ""}), "not a sound .xlsx"),
        (b"\xd0\xcf\x11\xe0", "Save it as .xlsx or CSV"),
        ("id,name\nrené,René".encode("cp1252"), "--encoding cp1252"),
        (b"Kennung,Person\nada,Ada", "--id-column"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_ambiguous_is_named(tmp_path, content, cause):
    with pytest.raises(LabError, match=cause):
        listed(read(tmp_path, content))


def test_a_named_encoding(tmp_path):
    assert listed(read(tmp_path, "学号,姓名\n7,王小明".encode("gbk"), "gbk")) == [("7", "王小明")]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",Ida Roth,", "Ida Roth has no id"),
        ("N/A,Ida Roth,-", "Ida Roth has no id"),
        ("2.02701E+11,Ida,", "Excel has shortened"),
        ('ida,"Ida Roth,', "its quotes"),
        ("ida,Roth, Ida,ida@example.org", "it has more fields"),
    ],
)
def test_a_bad_row_is_listed_and_the_others_are_read(tmp_path, row, cause):
    found = people(read(tmp_path, PLAIN.replace("xm_wang", f"{row}\nxm_wang").encode()))
    assert [person.id for _, person in found.found] == ["ada", "xm_wang"]
    (note,) = found.left_out
    assert f"line 3 is left out: {cause}" in note


@pytest.mark.parametrize(
    ("row", "is_real"),
    [
        ("Test Student,999,,0a1b2c3d4e5f6071", False),
        (f"Testteilnehmer,999,,{'5f3a' * 10}", False),
        ('"Student, Test",999,0074,tstudent', True),
    ],
)
def test_canvas_test_student(tmp_path, row, is_real):
    found = people(read(tmp_path, CANVAS.replace('"Student, Test",999,,5f3a', row).encode()))
    assert (len(found.found), len(found.left_out)) == ((4, 0) if is_real else (3, 1))


def test_an_anonymous_worksheet_and_a_sheet_that_only_looks_like_one(tmp_path):
    hidden = "Identifier,Status,Grade,Maximum Grade\nParticipant 7,Submitted,,10.00\n"
    assert listed(read(tmp_path, hidden.encode())) == [("Participant 7", "")]
    own = "id,name,email,a,b,c,d,e\nstudent1,Ada L,ada@example.org,A,1,10.00,x,y\n"
    assert listed(read(tmp_path, own.encode())) == [("student1", "Ada L")]


def test_a_workbook_is_read_as_it_shows(tmp_path):
    rows = [["Class list"], [], ["ID", "Name"], [71, "Ada Lovelace"], [202701000072.0, "Li Wang"]]
    book = load_workbook(io.BytesIO(workbook(Notes=[["Bring chalk"]], Class=rows, Old=rows)))
    book["Class"]["A4"].number_format, book["Old"].sheet_state = "0000", "hidden"
    book.save(content := io.BytesIO())
    assert listed(read(tmp_path, content.getvalue())) == [
        ("0071", "Ada Lovelace"),
        ("202701000072", "Li Wang"),
    ]
    both = workbook(A=[["id"], ["ada"]], B=[["id"], ["bo"]])
    with pytest.raises(LabError, match="--tab: A; B"):
        read(tmp_path, both)
    assert listed(read(tmp_path, both, tab="b")) == [("bo", "")]


def test_a_workbook_past_the_limits_is_refused(tmp_path):
    wide = workbook(A=[["id"], *[{"A": "ada", "XFD": 1}] * 70])
    for content in (zipped({"xl/worksheets/sheet1.xml": bytes(26 * 2**20)}), wide):
        with pytest.raises(LabError, match="over 25 MB, or has over 1,000,000 cells"):
            read(tmp_path, content)


@pytest.mark.parametrize(
    "text",
    [
        "Tuesday, 1 December 2026, 3:10 PM",
        "Tuesday, December 1, 2026, 3:10 PM",
        "Dienstag, 1. Dezember 2026, 15:10",
        "mardi 1 décembre 2026, 15:10",
        "martes, 1 de diciembre de 2026, 3:10 p. m.",
        "terça-feira, 1 dez. 2026, 15:10",
        "вторник, 1 декабря 2026, 15:10",
        "2026年12月1日 星期二 15:10",
        "2026年 12月 1日(火曜日) 午後 3:10",
    ],
)
def test_a_time_in_moodles_languages(text):
    assert written_time(text) == datetime(2026, 12, 1, 15, 10)


@pytest.mark.parametrize(
    "text",
    [
        "01/12/2026 15:10",
        "1 listopada 2026, 15:10",  # November in Polish, and October in Croatian
        "1 December 2026, 15:10 EST",
        "1 December 2026, 15:10 +01:00",
        "31 November 2026, 15:10",
    ],
)
def test_a_time_is_not_guessed(text):
    assert written_time(text) is None
