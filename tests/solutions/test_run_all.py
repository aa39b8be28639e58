"""Run All in a real kernel, on the worked notebook and on the untouched one."""

import shutil

import nbformat
import pytest
from nbclient import NotebookClient

from grader.authoring.cells import grade_id
from grader.student.workspace import copy_lessons

pytestmark = pytest.mark.slow

# Every cell runs, but these are cut short. benchmarks/experiments.py checks the full runs' results.
CUT_SHORT = {
    "09_pitfalls": {
        "steps: int = 300": "steps: int = 20",
        "steps=260": "steps=20",
        "=130": "=10",
        "train(model, 80,": "train(model, 8,",
    },
    "10_modern_block": {"range(steps)": "range(steps // 10)"},
    "11_families": {"STEPS = 600": "STEPS = 60"},
    "12_kv_cache": {"story, 32,": "story, 4,", "[8, 32, 128, 512]": "[8, 32]"},
    "13_flash_attention": {"512, 1024, 2048, 4096]": "512]", "one_head(2048,": "one_head(256,"},
    "15_review": {"range(steps)": "range(steps // 10)", "range(4, 13)": "range(4, 9)"},
    "16_translation": {
        '"gpu" if device.type == "cuda" else "cpu"': '"short"',
        "tatoeba.load_split()": "(x[:n] for x, n in zip(tatoeba.load_split(), (600, 40, 10)))",
        "epochs: int = 12": "epochs: int = 2",
    },
    "17_faster_decoding": {  # two of SmolLM2's thirty layers, and short texts
        "requires_grad_(False)\n": "requires_grad_(False)\n    del smol.layers[2:]\n",
        "[:513]": "[:33]",
        "NEW_TOKENS = 30": "NEW_TOKENS = 4",
    },
    "18_paged_attention": {"d_model=512": "d_model=32", "d_head=128": "d_head=8", "s(32,": "s(8,"},
}


def run_all(folder, lesson):
    notebook = nbformat.read(folder / lesson.name / lesson.notebook_name, 4)
    for old, new in CUT_SHORT.get(lesson.name, {}).items():
        cells = [cell for cell in notebook.cells if cell.cell_type == "code" and old in cell.source]
        assert cells, old
        for cell in cells:
            cell.source = cell.source.replace(old, new)
    resources = {"metadata": {"path": str(folder / lesson.name)}}
    NotebookClient(notebook, timeout=600, resources=resources).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [o.text for o in outputs if o.get("name") == "stderr"] == []
    tests = {grade_id(cell): cell.get("outputs") for cell in notebook.cells}
    results = {name: tests[e.test_cell][-1].data for name, e in lesson.exercises.items()}
    return notebook, results, outputs


def test_the_worked_notebook_passes_on_its_own_earlier_work(library, lesson, tmp_path):
    copy_lessons(library, tmp_path)
    for each in library.lessons.values():
        shutil.copy(library.worked_notebook(each), tmp_path / each.name)
    for checkpoint in library.solutions.glob("*/checkpoint.safetensors"):  # tests/colab trains one
        shutil.copy(checkpoint, tmp_path / checkpoint.parent.name)
    notebook, results, outputs = run_all(tmp_path, lesson)
    points = {name: float(result["text/plain"]) for name, result in results.items()}
    assert points == {name: exercise.points for name, exercise in lesson.exercises.items()}
    printed = "".join(output.get("text", "") for output in outputs)
    assert "waits for" not in printed
    assert "Using the reference" not in printed
    plots = sum("image/png" in output.get("data", {}) for output in outputs)
    drawings = sum("drawing" in cell.metadata for cell in notebook.cells)
    assert plots + drawings >= 3
    assert not any("```mermaid" in cell.source for cell in notebook.cells)  # Colab shows its source


def test_the_untouched_notebook_is_not_started(library, lesson, tmp_path):
    copy_lessons(library, tmp_path)
    _, results, outputs = run_all(tmp_path, lesson)
    for result in results.values():
        assert result["text/plain"] == "0.0"
        assert "not started" in result["text/html"]
    assert "waits for" in "".join(output.get("text", "") for output in outputs)
