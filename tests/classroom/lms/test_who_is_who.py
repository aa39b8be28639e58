"""A row or a file goes to a student by a real id, or it is listed and left alone."""

from datetime import datetime

import pytest

from courses import Instructor
from grader.classroom.course.clock import Clock
from grader.classroom.course.roster import Person, Roster
from grader.classroom.lms.file_names import origin_of
from grader.classroom.lms.sheet import Sheet
from grader.classroom.lms.times import read_times
from grader.errors import LabError
from lms_files import BRIGHTSPACE, CANVAS, GERMAN_SCALE, MOODLE, PLAIN, workbook, zipped


@pytest.fixture(scope="module")
def roster(tmp_path_factory):
    setup = Instructor(tmp_path_factory.mktemp("course")).setup
    with setup.gradebook() as gradebook:
        roster = Roster(setup.course, gradebook)
        roster.add(
            [
                Person("ada", "Ada", "L", "N/A", other_ids=("N/A",)),
                Person("mjones", "Mary", "Ann", "office@example.org", "101", ("2027001",)),
                Person("li@example.org", "Li", "Wang", "li@example.org", participants=("8",)),
                Person("1", "Number", "One"),
                Person("404", "Emmy", "Noether", canvas_id="103"),
                Person("ROOT", "Ruth", "Oot"),
            ]
        )
    return roster


@pytest.mark.parametrize(
    ("row", "student"),
    [
        (Person("zed", "Zed", "Z", "N/A"), None),
        (Person("zed", email="N/A"), None),
        (Person("zed", "Zed", "Z", "office@example.org"), None),
        (Person("zed@example.org", "Zed", "Z", "office@example.org"), None),
        (Person("2027001", "Zed", "Z"), None),
        (Person("li"), None),
        (Person("404", "Zed", "Z", canvas_id="404"), None),
        (Person("root"), "ROOT"),
        (Person("mary", "Mary", "Ann", "OFFICE@example.org"), "mjones"),
        (Person("office@example.org", "Mary", "Ann"), "mjones"),
        (Person("mary", "Mary", "Ann", other_ids=("2027001",)), "mjones"),
        (Person("lwang", "Lily", "Wang", "li@example.org"), "li@example.org"),
        (Person("li", "Li", "Wang"), "li@example.org"),
    ],
)
def test_whom_a_row_means(roster, row, student):
    assert roster.same_as(row) == ({student} if student else set())


@pytest.mark.parametrize(
    ("path", "student"),
    [
        ("ada.ipynb", "ada"),
        ("Ada L 01_attention (2).ipynb", "ada"),
        ("lab1_ada_final_v2.ipynb", "ada"),
        ("Lab 1 - Wang, Li.ipynb", "li@example.org"),
        ("2027001 my best try.ipynb", "mjones"),
        ("1.ipynb", "1"),
        ("root/x.ipynb", "ROOT"),
        ("11-22 - 2027001 - Ann- Mary - Mar 2, 2027 905 AM - x.ipynb", "mjones"),
    ],
)
def test_whose_a_file_is(roster, path, student):
    assert origin_of(path.split("/"), roster, "01_attention").student == student


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("Ada Smith 01_attention.ipynb", "not just an id or a name"),
        ("Ada Smith/01_attention.ipynb", "not just an id or a name"),
        ("smith_ada.ipynb", "not just an id or a name"),
        ("ada.smith@example.org.ipynb", "not just an id or a name"),
        ("Mary Ann Smith.ipynb", "not just an id or a name"),
        ("Li Wang 2027999.ipynb", "not just an id or a name"),
        ("lab 1.ipynb", "mentions nobody"),
        ("li.ipynb", "mentions nobody"),
        ("smithzed_404_55_x.ipynb", "Canvas id 404"),
        ("smithzed_405_101_55_x.ipynb", "Canvas id 405"),
        ("anon_a1B2c_55_ada.ipynb", "anonymous grading"),
        ("LATE_anon_10111_55_x.ipynb", "anonymous grading"),
        ("Ada L_8_assignsubmission_file_/x.ipynb", "could be from ada or li@"),
        ("11-22 - Ada Smith - Mar 2, 2027 905 AM - ada.ipynb", "Ada Smith is not on the roster"),
        ("11-22 - Ada L - Xyz 2, 2027 905 AM - x.ipynb", "can't be read as a time"),
    ],
)
def test_a_strangers_file_goes_to_nobody(roster, path, cause):
    with pytest.raises(LabError, match=cause):
        origin_of(path.split("/"), roster, "01_attention")


def students(instructor):
    with instructor.gradebook() as gradebook:
        return {s.id: (s.last_name, s.email, s.lms_user_id) for s in gradebook.students}


def test_one_student_across_sheets(instructor):
    assert "Added 2 students" in instructor.enrol(PLAIN)
    assert "Added 0 students, and updated 2" in instructor.enrol(MOODLE)  # known by their emails
    assert "Added 0 students, and updated 2" in instructor.enrol(BRIGHTSPACE)
    said = instructor.enrol(CANVAS)
    assert "Added 1 student," in said
    assert "line 6 is left out: it is Canvas's test student" in said
    assert students(instructor) == {
        "ada": ("Lovelace", "ada@example.org", "101"),
        "xm_wang": ("王", "wang@example.org", "102"),
        "emmy": ("Noether", None, "103"),
    }


def test_bad_and_doubtful_rows_change_nothing(instructor):
    instructor.enrol("id,name,email\nada,Ada L,N/A\n")
    rows = ["CAMPUS\\iroth,Ida Roth,", "../x,X,", "zed,Zed Z,N/A", "bo,Bo B,", "BO,Bo C,"]
    said = instructor.enrol("\n".join(["id,name,email", *rows]))
    assert "line 2 is left out: CAMPUS\\iroth can't be an id" in said
    assert "line 6 is left out: lines 5, 6 give the id bo to different people" in said
    assert students(instructor) == {"ada": ("L", None, None), "zed": ("Z", None, None)}
    with pytest.raises(LabError, match="no students that can be read"):
        instructor.enrol("id\n../x\n")
    sheet = instructor.write("c.xlsx", workbook(A=[["Nr", "Kennung", "Person"], [1, "cy", "Cy C"]]))
    instructor.attnlab("roster", sheet, "--id-column", "kennung", "--name-column", "Person")
    assert students(instructor)["cy"] == ("C", None, None)


def test_brightspaces_download(instructor):
    instructor.enrol(BRIGHTSPACE + "#0073,#emmy,Noether,Emmy,,,#\n")
    files = {
        "11-900 - Ada Lovelace - Mar 2, 2027 110 PM - Ada - 01_attention.ipynb": "second",
        "11-900 - Ada Lovelace - Mar 2, 2027 1205 AM - first.ipynb": "first",
        "12-900 - 小明 王 - 2 March, 2027 1530/x.ipynb": "1",
        "13-900 - Emmy Noether - Mar 1, 2027 900 AM - x.ipynb": "1",
        "14-900 - Emmy Noether - Mar 2, 2027 900 AM - x.ipynb": "a namesake's",
    }
    said = instructor.attnlab("collect", 1, instructor.write("d.zip", zipped(files)))
    assert instructor.submitted() == {
        "ada": ["Ada - 01_attention.ipynb", "timestamp.txt"],
        "xm_wang": ["timestamp.txt", "x.ipynb"],
    }
    assert said.count("two people have emmy's name") == 2
    times = sorted(instructor.root.glob("submitted/*/*/timestamp.txt"))
    assert [path.read_text()[:16] for path in times] == ["2027-03-02 05:10", "2027-03-02 07:30"]


def test_times(roster, tmp_path):
    def times(content, header=None):
        (path := tmp_path / "times").write_bytes(content)
        return read_times(Sheet.read(path), roster, Clock("UTC"), header, notes.append)

    notes, german = [], GERMAN_SCALE.replace("Ada Lovelace", "Mary Ann").replace("ada@", "office@")
    assert times(german.encode()) == {"mjones": datetime(2026, 12, 1, 10, 15)}
    rows = [
        ["id", "Abgabe"],
        ["ada", datetime(2027, 3, 2, 9, 5)],
        ["mjones", datetime(2027, 3, 2).date()],
        ["root", "02/03/2027 09:05"],
        ["zed", "2027-03-02 09:05"],
        ["404", "2027-03-02 09:05"],
        ["404", "2027-03-03 09:05"],
    ]
    with pytest.raises(LabError, match="--time-column"):
        times(workbook(A=rows))
    assert times(workbook(A=rows), "Abgabe") == {
        "ada": datetime(2027, 3, 2, 9, 5),
        "mjones": datetime(2027, 3, 2, 23, 59),
    }
    causes = ["not a time", "zed is not on the roster", "more than one time", "more than one time"]
    assert all(cause in note for cause, note in zip(causes, notes, strict=True))
