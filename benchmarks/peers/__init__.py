"""The other side of each comparison: what runs in pfl's environment, and a stock Flower app."""
