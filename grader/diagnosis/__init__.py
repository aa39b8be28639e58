"""From two recordings to findings, from findings to a verdict, and last of all to words."""
