"""The work of the task `train`: a simulated experiment around the strategy that is deployed."""
