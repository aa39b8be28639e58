"""What `nbgrader submit` leaves in an exchange, and where `fetch_feedback` looks."""

from nbgrader.utils import notebook_hash


def submit(room, login, work, time):
    """`work` is a draft, or each file's content. Returns the path at which feedback arrives."""
    course, time = room.root / "exchange" / room.root.name, f"{time}:00.000000 UTC"
    folder = course / "inbound" / f"{login}+{room.name}+{time}+abc"
    folder.mkdir(parents=True)
    files = work if isinstance(work, dict) else {f"{room.name}.ipynb": work.content}
    secret = f"{login} {time}"
    files = files | {"timestamp.txt": time.encode(), "submission_secret.txt": secret.encode()}
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return course / "feedback" / f"{notebook_hash(secret=secret, notebook_id=room.name)}.html"
