"""What an exported solver needs for one theory, and the functions that are generated for it."""
