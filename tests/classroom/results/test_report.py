import html
import re

import pytest

from grader.classroom.course.grading_records import GradingRecords
from notebook_edits import solved


def test_it_names_the_commonest_mistakes(instructor, library):
    unscaled = solved().replace("attention_scores", " / math.sqrt(d_k)", "")
    for student in ("a", "b", "<i>c"):
        instructor.hand_in(student, unscaled)
    instructor.hand_in("d", solved().replace("attention", "@ v", "@ k"))
    instructor.hand_in("e", {"<b>.pdf": b"%PDF"})
    instructor.grade()
    instructor.attnlab("report")
    page = (instructor.root / "report.html").read_text("utf-8")
    assert not re.search(r"<script|<link|src=|<i>|<b>\.pdf", page)
    text = " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())
    section = library.lesson("1").exercises["attention_scores"].section
    assert re.search(f"3 <i>c, a, b scale-missing .* {re.escape(section)} 1 d weights-times", text)
    assert "attention_scores 25% of 4" in text
    assert "4 graded, with a median of 10 of 14" in text
    assert "e not graded: There is no .ipynb file" in text


@pytest.mark.slow
def test_identical_checkpoints(instructor, library):
    instructor.name = "08_training"
    ours = (library.solutions / instructor.name / "checkpoint.safetensors").read_bytes()
    theirs, alone = ours[:-4] + bytes(4), ours[:-8] + bytes(8)
    blank = (library.notebooks / instructor.name / "08_training.ipynb").read_bytes()
    for student, weights in {"a": theirs, "b": theirs, "c": ours, "d": alone}.items():
        instructor.hand_in(student, {"x.ipynb": blank, "checkpoint.safetensors": weights})
    instructor.grade()
    assert GradingRecords(instructor.root / "grading" / instructor.name).read("d").checkpoint
    instructor.attnlab("report", 8)
    groups = re.findall("<li>(.*?)</li>", (instructor.root / "report.html").read_text("utf-8"))
    assert list(map(html.unescape, groups)) == ["the course's own solution, c", "a, b"]
