"""Mechanisms, accounting and the privacy plan."""
