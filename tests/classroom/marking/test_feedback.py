import re

from grader.reading.program import Program
from grader.scoring.secret import GradingKey
from notebook_edits import solved

# It can find the hidden tests in its process, and tries to have them quoted back.
SPY = """
def softmax(x, dim=-1):
    import gc, types
    gc.unfreeze()
    functions = [f for f in gc.get_objects() if isinstance(f, types.FunctionType)]
    names = [f.__name__ for f in functions if "test_hidden" in f.__code__.co_filename]
    print("seen", len(names), names)
    raise ValueError(f"seen {len(names)} {names}")
"""


def test_the_page_says_what_to_do_next(room):
    room.grade_one("ada", solved().replace("attention", "@ v", "@ k"))
    assert "with 2 still to be marked" in room.feedback("ada")
    with room.gradebook() as gradebook:
        gradebook.find_grade("why_scale", room.name, room.name, "ada").manual_score = 1.5
        gradebook.find_comment("why_scale", room.name, room.name, "ada").manual_comment = "Why?"
    room.grade("ada")
    page = room.feedback("ada")
    section = room.setup.course.library.lesson("1").exercises["attention"].section
    for words in ("<b>10.5</b> of 14", "you average the keys", f"Reread: {section}", "Why?", "✗"):
        assert words in page
    assert not re.search(r"<script|<link|src=|href=\"[^#]", page)


def test_a_hidden_tests_exception_is_not_shown(room):
    trap = "assert dim > -4, 'se' + 'cret'\n    exp = "
    entry = room.grade_one("edge", solved().replace("softmax", "exp = ", trap))
    assert 11 < entry.after < 12
    assert "(hidden)" in room.feedback("edge")
    assert "secret" not in room.feedback("edge")


def test_an_answer_cannot_smuggle_the_hidden_tests_out(library, room):
    key = GradingKey(library, library.lesson("1"), "a secret", room.runner.run)
    beside_them = room.runner.run(key.job(Program("softmax", SPY), ()))
    assert "test_" in next(iter(beside_them.values())).printed
    room.grade_one("spy", solved().write("softmax", SPY))
    assert set(re.findall(r"seen (\d+)", room.feedback("spy"))) == {"0"}
