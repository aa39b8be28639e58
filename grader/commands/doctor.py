"""The command that describes this installation, for a student to paste into a question."""

from pathlib import Path

import typer


def doctor() -> None:
    """Print versions, the device, threads and the sandbox, and what to do about any fault."""
    from grader.doctor import describe_installation

    has_a_fault = False
    for line in describe_installation():
        has_a_fault |= line.is_fault
        text = f"{line.topic:<14} {line.fact}"
        text += f"\n{'FAULT' if line.is_fault else 'note':>14} {line.advice}" if line.advice else ""
        # It is going to be posted, and a home folder names its owner.
        print(text.replace(home, "~") if len(home := str(Path.home())) > 3 else text, flush=True)
    print("\nMend each FAULT, and run this again." if has_a_fault else "\nNo fault was found.")
    raise typer.Exit(1 if has_a_fault else 0)
