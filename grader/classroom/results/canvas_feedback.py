"""Feedback for Canvas's "Re-Upload Submissions", which gives a file the name of the student's own.

A page would arrive as 01_attention.ipynb and not open, so it is wrapped in a file of that kind.
"""

import io
import re
import zipfile
from pathlib import Path

import nbformat
from nbformat import v4

from grader.classroom.course.side_files import EXCHANGE_FILES

_NAME = re.compile(r"[^/]*_\d+_\d+_feedback(\.[^./]*)?")


def is_for_canvas(feedback_name: str) -> bool:
    return bool(_NAME.fullmatch(feedback_name))


def for_canvas(feedback_name: str, submitted: Path, pages: list[Path]) -> tuple[str, bytes] | None:
    """The name and content to upload. None if the student's upload can't hold a page."""
    name = Path(feedback_name)
    kinds = {p.suffix.lower() for p in submitted.glob("[!.]*") if p.name not in EXCHANGE_FILES}
    if name.suffix == ".html" and kinds != {".html"}:
        # Stored names can say .html for any upload. Its kind is known if all are of one kind.
        name = name.with_suffix(min(kinds) if len(kinds) == 1 else "")
    if name.suffix == ".ipynb":
        return str(name), _as_notebook(pages)
    if name.suffix == ".zip":
        with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for page in pages:
                archive.write(page, f"feedback-{page.name}")
        return str(name), content.getvalue()
    return (str(name), pages[0].read_bytes()) if name.suffix == ".html" and not pages[1:] else None


def _as_notebook(pages: list[Path]) -> bytes:
    cells = [v4.new_markdown_cell("This is the feedback on your work. There is nothing to run.")]
    for page in pages:
        # The styles in its head would apply to the whole notebook.
        body = re.sub(r"(?is)\A.*?<body[^>]*>|</body>\s*</html>\s*\Z", "", page.read_text("utf-8"))
        cells.append(v4.new_code_cell(outputs=[v4.new_output("display_data", {"text/html": body})]))
    return str(nbformat.writes(v4.new_notebook(cells=cells))).encode()
