"""The expected value of every cell of a history, observed or missing, from all the other cells."""
