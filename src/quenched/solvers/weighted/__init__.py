"""A linear model with any prior on a table, where each weight is one more row."""
