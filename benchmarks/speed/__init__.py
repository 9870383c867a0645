"""Speed benchmarks. Each times reelseek beside its baseline in one run."""
