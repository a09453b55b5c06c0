"""A cluster of real processes on loopback, and the faults that it must survive."""
