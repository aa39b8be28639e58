"""What a lesson is, and which ones this installation has."""
