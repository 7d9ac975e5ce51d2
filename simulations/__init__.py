"""Experiments: engines, splits, evaluation, sweeps, audits and reports."""
