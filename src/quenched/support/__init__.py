"""What every layer uses: checks of input, the base of results, plots, files and workers."""
