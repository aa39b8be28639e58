"""Writes what users of one release hold, for `test_promises.py`. Run it with that release's code:

PYTHONPATH=OLD_CHECKOUT python write_release.py COMMIT.tar.xz
"""

import ast
import importlib
import inspect
import json
import pkgutil
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import torch

import grader.lab
from grader import content
from grader.cli import app

LESSON = "01_attention"
STORED_FILES_IMPORT = [
    *("grader", "grader.host", "grader.checking.catalogue", "grader.classroom.configuration"),
    "grader.overview.course_map",
]
ONLY = {
    "grader.checking.catalogue": ["Mistake", "RightAnswer", "Symptom"],
    "grader.overview.course_map": ["progress"],
}


def attnlab(*arguments):
    command = [sys.executable, "-m", "grader", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def parameters(value):
    """Each as its name, with `=` if it has a default. None for what is not called."""
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        return None
    found = inspect.signature(value).parameters.values()
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return [p.name + "=" * (p.default is not p.empty) for p in found if p.kind not in variadic]


def public_names():
    lab = [f"grader.lab.{module.name}" for module in pkgutil.iter_modules(grader.lab.__path__)]
    names = {}
    for module in map(importlib.import_module, [*STORED_FILES_IMPORT, *lab]):
        for name in ONLY.get(module.__name__) or getattr(module, "__all__", list(vars(module))):
            value = getattr(module, name)
            is_ours = getattr(value, "__module__", None) == module.__name__ or name.isupper()
            if name[0] != "_" and (is_ours or module is grader):
                names[f"{module.__name__}:{name}"] = parameters(value)
                members = vars(value).items() if is_ours and inspect.isclass(value) else ()
                for member, method in members:
                    if member[0] != "_":
                        names[f"{module.__name__}:{name}.{member}"] = parameters(method)
    return names


def names_that_lessons_use():
    """What they import from `grader`, and the attributes that they take from its modules."""
    for path in (content.ROOT / "solutions").glob("*/*.py"):
        nodes, modules = list(ast.walk(ast.parse(path.read_bytes()))), {}
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("grader"):
                for alias in node.names:
                    if node.module == "grader.lab":
                        modules[alias.asname or alias.name] = f"grader.lab.{alias.name}"
                    else:
                        yield f"{node.module}:{alias.name}"
        for node in nodes:
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in modules:
                yield f"{modules[node.value.id]}:{node.attr}"


def commands():
    from typer.main import get_command

    return {
        name: sorted(flag for option in command.params for flag in option.opts if flag[0] == "-")
        for name, command in get_command(app).commands.items()
    }


def exercises():
    manifests = sorted((content.ROOT / "notebooks").glob("*/lesson.json"))
    found = {}
    for path in manifests:
        cells = json.loads(path.with_name(f"{path.parent.name}.ipynb").read_bytes())["cells"]
        marks = [cell["metadata"]["nbgrader"] for cell in cells if "nbgrader" in cell["metadata"]]
        found[path.parent.name] = {
            "grade_ids": [mark["grade_id"] for mark in marks],
            "calls": {e["name"]: e["calls"] for e in json.loads(path.read_bytes())["exercises"]},
        }
    return found


def hand_in(student, edits, time):
    text = (content.ROOT / "solutions" / LESSON / f"{LESSON}.ipynb").read_text("utf-8")
    for old, new in edits.items():
        text = text.replace(old, new)
    Path("in").mkdir(exist_ok=True)
    Path("in", f"Lab 1_{student}_attempt_{time}_{LESSON}.ipynb").write_text(text, "utf-8")


def write_course():
    attnlab("init", "course", "--timezone", "Asia/Shanghai")
    with chdir("course"):
        for later in [*Path("source").iterdir(), *Path("solutions").iterdir()]:
            if later.name != LESSON:
                shutil.rmtree(later)
        Path("roster.csv").write_text("id,name\nada,Ada A\nbo,Bo B\ncy,Cy C\ndi,Di D\n")
        attnlab("roster", "roster.csv")
        attnlab("late", "--per-day", "10")
        attnlab("release", "1", "--due", "2027-03-01 23:59")
        attnlab("extend", "1", "cy", "--days", "1")
        hand_in("ada", {"@ v": "@ k"}, "2027-02-27-10-00-00")
        hand_in("ada", {}, "2027-03-01-10-00-00")
        hand_in("bo", {" / math.sqrt(d_k)": "", '\\"c\\"': '\\"a\\"'}, "2027-03-02-10-00-00")
        hand_in("cy", {"x.amax(dim=dim, keepdim=True)": "0"}, "2027-03-03-10-00-00")
        attnlab("collect", "1", "in")
        attnlab("grade", "1", "--jobs", "1")
        with sqlite3.connect("gradebook.db") as gradebook:
            gradebook.execute("UPDATE grade SET manual_score = 1.5 WHERE auto_score IS NULL")
            gradebook.execute("UPDATE comment SET manual_comment = 'Nearly.'")
        attnlab("export", "--by", "exercise", "--out", "../grades.csv")
        attnlab("report", "--out", "../report.html")
        Path("../scores.jsonl").write_text(attnlab("score", "--json", *sorted(Path().glob("in/*"))))
        for folder in ("student", "exchange", "grading/keys"):  # they name this machine's folders
            shutil.rmtree(folder)


def write_students_folder():
    from grader.lab.presets import ModelConfig, load_preset
    from grader.lab.run import Parts, Run

    shutil.copytree(content.ROOT / "notebooks" / LESSON, Path("work", LESSON))
    shutil.copy(content.ROOT / "solutions" / LESSON / f"{LESSON}.ipynb", Path("work", LESSON))
    attnlab("bundle", "work")
    for name in ("08_training.ipynb", "checkpoint.safetensors"):
        shutil.copy(content.ROOT / "solutions" / "08_training" / name, name)
    preset = replace(load_preset("cpu"), model=ModelConfig(8, 2, 8, 1, 12, True), steps=3)
    (run := Run(Parts.reference(), preset, torch.device("cpu"))).step()
    run.save_progress(Path("progress.safetensors"))


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        names = dict.fromkeys(sorted(names_that_lessons_use())) | public_names()
        interface = {"names": names, "commands": commands(), "exercises": exercises()}
        Path("interface.json").write_text(json.dumps(interface, indent=1))
        write_course()
        write_students_folder()
        with tarfile.open(target, "w:xz") as archive:
            for path in sorted(Path().rglob("*")):
                if "__pycache__" not in path.parts:
                    archive.add(path, recursive=False, filter=without_owner)
