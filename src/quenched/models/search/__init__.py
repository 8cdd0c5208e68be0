"""Finding the physical solution of a model's compiled equations. Nothing here is symbolic."""
