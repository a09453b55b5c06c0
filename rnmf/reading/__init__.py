"""Files and frames to datasets and graphs.

`files` finds the table in a source, and `values` parses its columns. `datasets` combines the lines
into cells, and `graphs` into edges. The recipes, `limits` and `files.sources` load no Polars.
"""
