"""Keep prepared answers, and what sharing the workers fairly needs."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "answers",
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("study", sa.Text(), nullable=True),
        sa.Column("dataset", sa.Text(), nullable=True),
        sa.Column("has_data", sa.Boolean(), nullable=False),
        sa.Column("result", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("job", name=op.f("pk_answers")),
        sa.UniqueConstraint("digest", name=op.f("uq_answers_digest")),
    )
    with op.batch_alter_table("answers", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_answers_dataset"), ["dataset"], unique=False)
        batch_op.create_index(batch_op.f("ix_answers_model"), ["model"], unique=False)
        batch_op.create_index(batch_op.f("ix_answers_study"), ["study"], unique=False)

    op.create_table(
        "turns",
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("lane", sa.Integer(), nullable=False),
        sa.Column("workers", sa.Integer(), nullable=False),
        sa.Column("began_at", sa.Double(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("job", "attempt", name=op.f("pk_turns")),
    )
    for column in (
        sa.Column("is_answer", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("is_small", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("step", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("workers_needed", sa.Integer(), server_default="1", nullable=False),
        sa.Column("turns_cut_short", sa.Integer(), server_default="0", nullable=False),
    ):
        op.add_column("jobs", column)
    op.add_column("studies", sa.Column("turn_at", sa.Double(), nullable=True))
    op.add_column("drafts", sa.Column("job", sa.Text(), nullable=True))
