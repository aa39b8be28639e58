"""From what a student handed in to its score."""
