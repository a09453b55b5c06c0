"""Getting work to the workers: submitting it, sizing its crew, waking them and reaping the lost."""
