"""rnmf's speed targets. Each is a ratio of medians taken side by side in one run."""
