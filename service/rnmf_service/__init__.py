"""The service: commands, pages and an HTTP API over a queue of jobs and a store."""
