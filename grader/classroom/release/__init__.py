"""Check a lesson, and hand it out."""
