"""Adjust Formgrader's page for marking by hand."""

import html
from typing import Any

from nbconvert.preprocessors import Preprocessor
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell
from traitlets import Bool

_STYLE = "body img { max-width: 100% } .rendered_html :is(td, th) { padding: 4px 8px }"


class MarkingPage(Preprocessor):
    enabled = Bool(True)

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        if "student" in resources:  # nbgrader's other pages get another set
            for key in ("student", "first_name", "last_name", "notebook_path"):
                if isinstance(resources.get(key), str):  # its template prints them as they are
                    resources[key] = html.escape(resources[key])
            nb.cells.append(new_markdown_cell(f"<style>{_STYLE}</style>"))
        return nb, resources
