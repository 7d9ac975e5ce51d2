"""Speed, memory and accuracy measurements; each runs as `python -m benchmarks.NAME`."""
