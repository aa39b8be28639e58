"""Bring submissions into the course."""
