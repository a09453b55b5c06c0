"""Alembic revisions of the database, applied by `rnmf_service.store.migration.migrate`."""
