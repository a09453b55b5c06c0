"""What every method shares while it runs: the loop, the threads and the crew's messages."""
