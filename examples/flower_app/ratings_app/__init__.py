"""A Flower app that uses Coldframe as a component."""
