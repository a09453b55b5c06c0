"""Surges, dips and dead sensors in a history, and how rare each one is."""
