"""One notebook that runs where Attention Lab is not installed."""
