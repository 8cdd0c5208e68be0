"""Where examples come from: a table, a density or a spectrum."""
