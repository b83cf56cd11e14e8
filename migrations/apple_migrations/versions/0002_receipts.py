"""Receipts."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "receipt",
        sa.Column("erasure_id", sa.Integer(), nullable=False),
        sa.Column("envelope", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["erasure_id"], ["erasure.id"], name="fk_receipt_erasure_id"),
        sa.PrimaryKeyConstraint("erasure_id", name="pk_receipt"),
    )
