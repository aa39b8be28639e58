from grader.reading.file_lists import in_folder, submitted_files
from lms_files import zipped


def test_a_venv_is_collected_but_not_searched_for_a_notebook(tmp_path):
    for name in ("a.ipynb", "venv/b.ipynb", ".git/c", "__MACOSX/d"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "e.zip").write_bytes(zipped({"f.ipynb": "inside", "venv/g.ipynb": ""}))
    assert sorted(map(str, in_folder(tmp_path))) == ["a.ipynb", "e.zip", "venv/b.ipynb"]
    files = submitted_files(tmp_path)
    assert list(map(str, files)) == ["a.ipynb", "e.zip", "e.zip/f.ipynb"]
    assert (files[0].read(), files[2].read(limit=2)) == (b"a.ipynb", b"in")
