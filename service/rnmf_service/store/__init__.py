"""The database, which is the only truth: tables, and the queries that read and change them."""
