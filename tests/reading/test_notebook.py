import json

import pytest

from grader.errors import LabError
from grader.reading import notebook
from grader.reading.notebook import read_notebook
from notebook_edits import Draft


def with_cells(*sources):
    return json.dumps({"cells": [{"cell_type": "code", "source": s} for s in sources]}).encode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings_and_line_ends_make_no_difference(tmp_path, encoding):
    draft = Draft()
    clean = read_notebook(draft.save(tmp_path))
    for cell in draft.cells:
        cell["source"] = cell["source"].replace("\n", "\r\n").splitlines(keepends=True)
    path = tmp_path / "X (1).IPYNB"
    path.write_text(json.dumps(draft.document, ensure_ascii=False), encoding=encoding)
    assert read_notebook(path).cells == clean.cells


BAD_FILES = {
    "is empty": b" \n",
    "a PDF": b"%PDF-1.7 \xff\xfe",
    "an HTML page": b"<!DOCTYPE html><html>",
    "a zip archive": b"PK\x03\x04\xff",
    "cut short": b'{"cells": [{"cell_type": "co',
    "no list of cells": b"[1, 2]",
    "nested too deeply": b"[" * 100_000,
    "more than 5,000 cells": with_cells(*[""] * 5001),
    "characters of code": with_cells("#" * 500_001),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, cause):
    (tmp_path / "a.ipynb").write_bytes(BAD_FILES[cause])
    with pytest.raises(LabError, match=cause):
        read_notebook(tmp_path / "a.ipynb")


def test_a_missing_file_a_folder_and_a_huge_file(tmp_path, monkeypatch):
    with pytest.raises(LabError, match="No such file"):
        read_notebook(tmp_path / "a.ipynb")
    with pytest.raises(LabError, match="it is a folder"):
        read_notebook(tmp_path)
    monkeypatch.setattr(notebook, "MAX_FILE_MB", 0.001)
    with pytest.raises(LabError, match="Clear its outputs"):
        read_notebook(Draft().save(tmp_path))


def test_each_lesson_is_known_by_its_answers_alone(library, tmp_path):
    for lesson in library.lessons.values():
        draft = Draft(lesson.name)
        draft.cells[:] = [draft.cell(name) for name in lesson.code_names]
        path = draft.strip_metadata().save(tmp_path, "untitled.ipynb")
        assert library.identify(read_notebook(path)) == lesson
