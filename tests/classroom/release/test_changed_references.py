"""What students get, and what `check` and `score` use, follows the course's solutions/."""

import json

import pytest

from grader.checking.keys import ShippedKey
from grader.classroom.course.folder import Course
from grader.classroom.release.recordings import is_recorded
from grader.lessons.lesson import Lesson
from notebook_edits import Draft


def with_another_scale():
    return Draft().replace("attention_scores", "math.sqrt(d_k)", "(2 * d_k) ** 0.5")


def recorded(room, lesson="1"):
    course = Course.open(room.root)
    return is_recorded(course, course.library.lesson(lesson))


@pytest.mark.slow
def test_a_changed_reference_is_recorded_once_and_checked_as_it_is_graded(instructor, monkeypatch):
    root, name = instructor.root, instructor.name
    (root / "release" / "02_multi_head").mkdir(parents=True)
    Draft("2", blank=True).save(root / "release" / "02_multi_head")
    for folder in ("source", "solutions"):
        with_another_scale().save(root / folder / name)
    said = instructor.attnlab("release", 1)
    assert "scale-missing" in said  # it removes code that is not there
    assert "attnlab release 02_multi_head" in said
    assert recorded(instructor)
    (handed_out,) = root.glob(f"exchange/*/outbound/{name}")
    recordings = (handed_out / "recordings.safetensors").read_bytes()
    assert recordings == (root / "source" / name / "recordings.safetensors").read_bytes()
    key = ShippedKey(Lesson.load(handed_out))
    assert key.right_steps("attention_scores", next(iter(key.expected("attention_scores"))))

    monkeypatch.chdir(root / "student")
    new, old = with_another_scale().save(root, "new.ipynb"), Draft().save(root, "old.ipynb")
    assert "5 of 5 exercises pass" in instructor.attnlab("check", new)
    scores = map(json.loads, instructor.attnlab("score", "--json", new, old).splitlines())
    changed, stock = (score["exercises"]["attention_scores"] for score in scores)
    assert (changed["failed"], changed["diagnosis"]) == ([], None)
    assert "1.41" in stock["diagnosis"]
    assert "sqrt" in stock["lines"][0]


@pytest.mark.parametrize(
    "path",
    [
        "solutions/{}/test_visible.py",
        "solutions/{}/mistakes.py",
        "source/{}/recordings.safetensors",
    ],
)
def test_any_change_to_what_is_recorded_is_noticed(new_room, path):
    with (new_room.root / path.format(new_room.name)).open("a") as file:
        file.write("\n")
    assert not recorded(new_room)


def test_prose_scratch_cells_and_hidden_tests_need_no_new_recordings(new_room):
    private = new_room.root / "solutions" / new_room.name
    Draft().insert("softmax", "A remark.", "markdown").append("print(1)").save(private)
    with (private / "test_hidden.py").open("a") as file:
        file.write("\n")
    assert recorded(new_room)
    assert recorded(new_room, "8")  # its checkpoint lies elsewhere than the installed one
