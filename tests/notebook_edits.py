"""Make a student's notebook by editing a worked or a blank one."""

import json

from grader.lessons.library import installed


class Draft:
    def __init__(self, lesson="1", blank=False):
        library = installed()
        self.lesson = library.lesson(lesson)
        released = self.lesson.folder / self.lesson.notebook_name
        path = released if blank else library.worked_notebook(self.lesson)
        self.document = json.loads(path.read_bytes())
        self.cells = self.document["cells"]
        for cell in self.cells:
            cell["source"] = "".join(cell["source"])

    def cell(self, grade_id):
        return next(cell for cell in self.cells if cell.get("id") == grade_id)

    def replace(self, grade_id, old, new):
        cell = self.cell(grade_id)
        assert old in cell["source"]
        cell["source"] = cell["source"].replace(old, new)
        return self

    def write(self, grade_id, source):
        self.cell(grade_id)["source"] = source
        return self

    def append(self, source, **metadata):
        cell = {"cell_type": "code", "execution_count": None, "outputs": [], "source": source}
        self.cells.append(cell | {"id": f"added-{len(self.cells)}", "metadata": metadata})
        return self

    def insert(self, below, source, kind="code"):
        """A new cell, as JupyterLab adds one."""
        self.append(source)
        cell = self.cells.pop() | {"cell_type": kind}
        self.cells.insert(self.cells.index(self.cell(below)) + 1, cell)
        return self

    def delete(self, grade_id):
        self.cells.remove(self.cell(grade_id))
        return self

    def change(self, grade_id, **fields):
        self.cell(grade_id).update(fields)
        return self

    def duplicate(self, grade_id, new_id=None):
        copy = json.loads(json.dumps(self.cell(grade_id)))
        copy["metadata"]["nbgrader"]["grade_id"] = new_id or grade_id
        self.cells.insert(self.cells.index(self.cell(grade_id)) + 1, copy)
        return self

    def strip_metadata(self):
        self.document |= {"metadata": {}, "nbformat_minor": 2}
        for cell in self.cells:
            cell["metadata"] = {}
            cell.pop("id", None)
        return self

    @property
    def content(self):
        return json.dumps(self.document, indent=1).encode()

    def save(self, folder, name=None):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / (name or self.lesson.notebook_name)
        path.write_bytes(self.content)
        return path


def solved(lesson="1"):
    """The released notebook with the right answers typed in."""
    draft, worked = Draft(lesson, blank=True), Draft(lesson)
    for cell in draft.cells:
        if cell["metadata"].get("nbgrader", {}).get("solution"):
            is_code = cell["cell_type"] == "code"
            cell["source"] = worked.cell(cell["id"])["source"] if is_code else "My own words."
    return draft


def marks(grade_id, **flags):
    """A cell's metadata, as nbgrader's toolbar writes it."""
    defaults = {"grade": False, "solution": False, "locked": False, "schema_version": 3}
    return {"nbgrader": defaults | {"grade_id": grade_id} | flags}
