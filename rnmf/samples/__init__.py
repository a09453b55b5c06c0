"""Real data to try rnmf on."""

from pathlib import Path

AUCKLAND = Path(__file__).with_name("auckland")
"""Holds `counts.parquet`, `edges.csv` and `sensors.csv`. Its README describes them."""
AUCKLAND_TITLE = "Auckland pedestrians (data: Heart of the City Auckland, CC BY 4.0)"
AUCKLAND_CREDIT = "Pedestrian counts by Heart of the City Auckland, CC BY 4.0; reshaped."
