"""Grade a class, and store the results."""
