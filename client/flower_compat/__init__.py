"""The one place on a node's side that imports Flower's internal modules."""
