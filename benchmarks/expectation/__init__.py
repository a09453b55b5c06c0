"""Gaps, forecasts and alerts, scored beside what an analyst would write."""
