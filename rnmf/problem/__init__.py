"""A checked request to fit, and what it will cost. Checking reads labels and tallies only."""
