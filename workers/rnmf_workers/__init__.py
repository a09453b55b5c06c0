"""The workers. A job's path: `tasks` wakes `leader`, which gathers a `crew` and fits."""
