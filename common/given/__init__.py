"""Checking what is given to a run against that run: ids, columns, scale, features and overlap."""
