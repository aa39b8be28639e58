"""The class's final marks, as a sheet and as a report."""
