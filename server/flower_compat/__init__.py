"""The one place on the server's side that imports Flower's internal modules."""
