"""The numerics of one site: tilted moments, proximal maps and Gaussian averages, from a derivation."""
