"""Files and frames to datasets and graphs.

A dataset's path is: `sources` (unpack), `tables` (find the header), `lines` (parse and filter),
`cells` (combine), `merging` (several files), `assembly` (matrices) and `report`.
`recipe`, `graph_recipe` and `limits` load neither Polars nor NumPy.
"""
