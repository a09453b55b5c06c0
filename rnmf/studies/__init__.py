"""Comparing methods and settings on shared splits.

A study is a plan, whose trials are ordinary fits, and a conclusion drawn from their outcomes.
`local.study` makes the fits one after another; the service makes each of them a job.
"""
