"""From what was handed in to a notebook, and from its cells to the program of one answer."""
