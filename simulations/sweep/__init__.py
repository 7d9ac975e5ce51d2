"""Sweeps: a grid of runs on Ray, the best of them, and their joint cost in privacy."""
