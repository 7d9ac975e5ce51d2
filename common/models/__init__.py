"""Recommenders. They know nothing of Flower, Ray or privacy."""
