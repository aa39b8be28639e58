import base64
import io
import json
import lzma
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import nbformat
import pytest

from colab_machine import outputs, points, printed
from courses import Classroom, attnlab
from grader.colab import set_up_cell
from grader.errors import LabError
from grader.student.saved_elsewhere import saved_elsewhere
from notebook_edits import Draft, solved


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    room = Classroom(tmp_path_factory.mktemp("released") / "course")
    (room.root / "source" / "02_multi_head" / "words.txt").write_text("the instructor's")
    for name in ("01_attention", "02_multi_head"):
        room.setup.generate(name)
    return room.root


@pytest.fixture
def room(released, runner, tmp_path, monkeypatch):
    shutil.copytree(released, tmp_path / "course")
    monkeypatch.chdir(tmp_path / "course")
    return Classroom(tmp_path / "course", runner, lesson="2")


@pytest.fixture
def site(tmp_path):
    """The address of a web server for the course's folder."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "course")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def carried(path):
    text = nbformat.read(path, 4).cells[0].source.split('"""')[1]
    with zipfile.ZipFile(io.BytesIO(lzma.decompress(base64.b64decode(text)))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def answered(path, lesson):
    notebook, right = nbformat.read(path, 4), solved(lesson)
    for cell in notebook.cells[1:]:
        if cell.metadata.get("nbgrader", {}).get("solution"):
            cell.source = right.cell(cell.id)["source"]
    nbformat.write(notebook, path)
    return path


def as_colab_saves(notebook):
    document = json.loads(nbformat.writes(notebook)) | {"nbformat_minor": 0}
    for cell in document["cells"]:
        cell["metadata"]["id"] = cell.pop("id")
    return json.dumps(document).encode()


def test_it_holds_only_what_was_revealed(room):
    secret = room.setup.course.secret.encode()
    for options, revealed in [((), []), (("--reveal", 1), ["01_attention.ipynb"])]:
        attnlab("colab", 2, *options)
        files = carried(path := room.root / "02_multi_head-colab.ipynb")
        private = [n for n, data in files.items() if b"### BEGIN SOLUTION" in data]
        private += [name for name in files if "hidden" in name or "mistakes" in name]
        assert [name.split("/")[-1] for name in private] == revealed
        assert not any(secret in data or b"quiz = {" in data for data in files.values())
        release = nbformat.read(room.root / "release" / room.name / f"{room.name}.ipynb", 4)
        assert nbformat.read(path, 4).cells[1:] == release.cells


@pytest.mark.parametrize("options", [(), ("--url", "https://example.org/kit.zip")])
def test_a_leak_is_refused(room, options):
    shutil.copy(room.root / "solutions" / room.name / "test_hidden.py", f"release/{room.name}/x.py")
    with pytest.raises(LabError, match="x.py holds a hidden test"):
        attnlab("colab", 2, *options)
    assert list(room.root.glob("*.ipynb")) == []


def test_bad_input(room):
    with pytest.raises(LabError, match="03_positions has not been released"):
        attnlab("colab", 3)
    with pytest.raises(LabError, match="not 02_multi_head"):
        attnlab("colab", 2, "--reveal", "1,2")
    (room.root / "release" / room.name / "big.bin").write_bytes(bytes(11 * 2**20))
    with pytest.raises(LabError, match="big.bin. Post a kit"):
        attnlab("colab", 2)


@pytest.mark.slow
def test_a_student_who_installs_nothing_works_from_drive_and_hands_in(library, room, colab):
    attnlab("colab", 1, "--out", "week 1.ipynb")
    attnlab("colab", 2)
    shutil.copy(answered(room.root / "week 1.ipynb", "1"), colab.drive / "Colab Notebooks")
    path = answered(room.root / "02_multi_head-colab.ipynb", "2")
    notebook = colab.run_all(path, {"use_drive = False": "use_drive = True"})
    assert "Using your own `attention`, from week 1.ipynb." in printed(notebook)
    assert sum(points(notebook, library.lesson("2")).values()) == 12
    assert (colab.home / "words.txt").read_text() == "the instructor's"

    entry = room.grade_one("ada", {"Copy of 02_multi_head-colab.ipynb": as_colab_saves(notebook)})
    assert entry.after == 12
    sample = notebook.cells[0].source.split('"""')[1].split()[1][:40]
    for page in (room.feedback("ada"), room.autograded("ada").read_text()):
        assert [text for text in (sample, "use_drive", "set_up") if text in page] == []


@pytest.mark.parametrize(
    "place",
    [
        "drive/MyDrive/Colab Notebooks/「01_attention-colab.ipynb」的副本",
        "drive/MyDrive/Colab Notebooks/Copy of 01_attention-colab (1).ipynb",
        "drive/MyDrive/work/01_attention/01_attention.ipynb",
        "01_attention-colab.ipynb",
    ],
)
def test_where_an_earlier_lesson_is_found(library, tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    Draft("2").save(tmp_path / "drive" / "MyDrive" / "Colab Notebooks", "Untitled0.ipynb")
    (tmp_path / "drive" / "MyDrive" / "Colab Notebooks" / "broken.ipynb").write_text("{")
    path = Draft().save((tmp_path / place).parent, (tmp_path / place).name)
    assert list(saved_elsewhere(library.lesson("1"))) == [path]


@pytest.mark.slow
def test_a_posted_kit_is_fetched(room, colab, site):
    attnlab("kit", "--out", "第 2 周's kit.zip", "--reveal", 1)
    attnlab("colab", 2, "--url", f"{site}/第 2 周's kit.zip")
    path = room.root / "02_multi_head-colab.ipynb"
    assert carried(path) == {}
    notebook = colab.run_all(path)
    assert "Using the reference `attention`" in printed(notebook)
    assert "not started" in str(outputs(notebook))
    assert (colab.home / "words.txt").read_text() == "the instructor's"


@pytest.mark.parametrize(
    ("name", "cause"), [("absent.zip", "404"), ("", "did not give a zip"), ("old.zip", "too old")]
)
def test_a_wrong_address_is_explained(room, site, tmp_path, name, cause):
    with zipfile.ZipFile(room.root / "old.zip", "w") as archive:
        archive.writestr("kit/grader/_content/notebooks/01_attention/lesson.json", "{}")
    with pytest.raises(RuntimeError, match=cause):
        set_up_cell.fetch_kit(f"{site}/{name}", "01_attention", tmp_path / "unpacked")
