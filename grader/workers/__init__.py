"""The processes in which student code runs, on this machine or on a cluster."""
