"""One fixed-point loop, and one Gaussian-field back end for each structure."""
