"""A course folder: its settings, its students, and the records that the other steps share."""
