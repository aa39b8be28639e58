"""A made-up class, for `attnlab demo` and the benchmarks."""
