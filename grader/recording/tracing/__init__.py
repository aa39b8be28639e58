"""Run one test again, and note each value that the answer's own lines compute."""
