"""Runs inside the caller's transaction, which holds the migration lock."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=context.config.attributes["metadata"],
    render_as_batch=context.config.attributes.get("batch", False),
)
context.run_migrations()
