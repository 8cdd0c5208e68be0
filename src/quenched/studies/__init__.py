"""Many solves, one answer: leave-one-out, selection, tuning, sweeps and the universal relations."""
