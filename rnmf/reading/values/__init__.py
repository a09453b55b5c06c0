"""From a table's cells to labels, numbers and moments, with a note of each line left out."""
