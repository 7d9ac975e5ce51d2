"""Ways to run the Flower apps on one machine."""
