"""What a file seems to hold, for a person to confirm before it is read."""
