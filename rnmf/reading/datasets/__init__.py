"""From parsed lines to a dataset. `reader` leads through `parts`, `merging` and `report`."""
