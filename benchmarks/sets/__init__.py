"""Commands that build the benchmarks' data from public sources."""
