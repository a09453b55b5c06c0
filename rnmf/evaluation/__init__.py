"""Judging a fit on cells that it never saw, and choosing among settings by that evidence."""
