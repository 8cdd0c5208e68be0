"""The replica calculation of a spin model. Each step is a function of the result of the one before."""
