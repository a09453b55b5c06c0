"""Keep prepared answers."""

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

    op.add_column(
        "jobs", sa.Column("is_answer", sa.Boolean(), server_default=sa.false(), nullable=False)
    )
