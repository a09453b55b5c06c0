"""What is expected in a cell, from the calendar, the other regions and the cells around it."""
