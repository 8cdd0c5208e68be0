"""Mean-field spin models: from a Hamiltonian to its replica equations, and from those to the physical state."""
