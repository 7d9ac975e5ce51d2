"""Sampling, aggregation and checkpoints."""
