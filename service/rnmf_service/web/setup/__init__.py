"""The way from files to a fit: choosing them, saying what their columns mean, and adding a map."""
