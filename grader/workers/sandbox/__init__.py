"""Keep a running answer away from everything but its own scratch folder."""
