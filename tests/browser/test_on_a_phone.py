"""The map, Validate's dialog, the feedback and the report, 390 px wide."""

import re

import pytest
from playwright.sync_api import expect

from courses import Instructor
from grader.overview.start_page import write_start_page
from grader.student.workspace import copy_lessons
from notebook_edits import solved

pytestmark = pytest.mark.slow

PHONE = {"width": 390, "height": 844}


def assert_on_screen(element):
    box = element.bounding_box()
    assert 0 <= box["x"] < box["x"] + box["width"] <= PHONE["width"]
    assert element.evaluate("e => e.scrollWidth <= e.clientWidth")


def test_the_map_and_validate_fit_and_name_what_is_left(open_lab, library, tmp_path):
    copy_lessons(library, tmp_path)
    draft = solved().write("why_scale", "").write("quiz", "quiz = {1: 'c'}")
    draft.replace("attention_scores", " / math.sqrt(d_k)", "")
    draft.write("softmax", "def softmax(x, dim=-1):\n    return (x")
    draft.save(tmp_path / "01_attention")
    write_start_page(library, tmp_path)
    (tmp_path / "nbgrader_config.py").write_text("c.Execute.timeout = None\n")
    page = open_lab(tmp_path)

    page.locator(".jp-DirListing-item", has_text="start.ipynb").dblclick()
    expect(page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
    page.keyboard.press("ControlOrMeta+b")  # hides the file browser
    page.set_viewport_size(PHONE)
    the_map = page.locator(".jp-OutputArea-output")
    expect(the_map).to_contain_text("Quiz: 1 of 4 right")
    expect(the_map).to_contain_text("Written answer: blank")
    page.wait_for_function("document.querySelector('.jp-Notebook').clientWidth < 390")
    expect(the_map.get_by_text("○")).to_have_count(len(library.lessons))
    for lesson in the_map.get_by_text("○").all():
        assert_on_screen(lesson)

    page.set_viewport_size({"width": 1400, "height": 1000})
    the_map.get_by_role("link", name="Lesson 1: Attention").first.click()
    expect(page.get_by_role("tab", name="01_attention.ipynb")).to_be_visible()
    page.locator(".jp-NotebookPanel:visible").get_by_role("button", name="Validate").click()
    page.set_viewport_size(PHONE)
    message = page.locator("#validation-message")
    expect(message).to_contain_text("was never closed")
    expect(message).to_contain_text("written answer: blank")
    for text in message.locator("pre").all():
        assert_on_screen(text)


def test_the_feedback_and_the_report_fit(browser, runner, attnlab_in, tmp_path):
    room, long = Instructor(tmp_path / "course", runner), "x" * 90
    table = "|a" * 40 + "|\n" + "|-" * 40 + "|"
    work = solved().replace("attention", "@ v, weights", f"@ k, weights  # {long}")
    work.write("why_scale", f"{long}\n\n$${'a+' * 60}a$$\n\n{table}").write("quiz", "quiz={1:'a'}")
    room.hand_in(long, work)
    room.grade()
    attnlab_in(room.root)("report")
    page = browser.new_page(viewport=PHONE)
    for content in ((room.root / "report.html").read_text("utf-8"), room.feedback(long)):
        page.set_content(content)
        page.evaluate("document.querySelectorAll('details').forEach(e => e.open = true)")
        assert_on_screen(page.locator("html"))
    assert_on_screen(page.locator(".written svg"))
    assert_on_screen(page.get_by_text(re.compile(r"^→\s+return weights @ k")))
