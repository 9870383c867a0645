"""Dataset readers, evaluation, and the benchmarks behind every figure in the docs."""
