"""Marks in the gradebook, late penalties, and the feedback that shows them."""
