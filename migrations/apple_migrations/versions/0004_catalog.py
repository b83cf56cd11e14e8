"""Tags and descriptions, protected aliases, their history, and collected versions."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for owner in ("model", "version"):
        op.create_table(
            f"{owner}note",
            sa.Column("description", sa.String(), nullable=False),
            sa.Column("tags", sa.JSON(none_as_null=True), nullable=False),
            sa.Column("folded", sa.String(), nullable=False),
            sa.Column(f"{owner}_id", sa.Integer(), nullable=False),
            sa.ForeignKeyConstraint(
                [f"{owner}_id"], [f"{owner}.id"], name=f"fk_{owner}note_{owner}_id"
            ),
            sa.PrimaryKeyConstraint(f"{owner}_id", name=f"pk_{owner}note"),
        )
    op.create_table(
        "protection",
        sa.Column("model_id", sa.Integer(), nullable=False),
        sa.Column("alias", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["model_id"], ["model.id"], name="fk_protection_model_id"),
        sa.PrimaryKeyConstraint("model_id", "alias", name="pk_protection"),
    )
    op.create_table(
        "aliaschange",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("model_id", sa.Integer(), nullable=False),
        sa.Column("alias", sa.String(), nullable=False),
        sa.Column("action", sa.String(), nullable=False),
        sa.Column("former", sa.Integer(), nullable=True),
        sa.Column("version", sa.Integer(), nullable=True),
        sa.Column("by", sa.String(), nullable=False),
        sa.Column("cause", sa.String(), nullable=False),
        sa.Column("reason", sa.String(), nullable=True),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["model_id"], ["model.id"], name="fk_aliaschange_model_id"),
        sa.PrimaryKeyConstraint("id", name="pk_aliaschange"),
    )
    op.create_index("ix_aliaschange_model_id", "aliaschange", ["model_id"])
    op.create_table(
        "collectedversion",
        sa.Column("version_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["version_id"], ["version.id"], name="fk_collectedversion_version_id"
        ),
        sa.PrimaryKeyConstraint("version_id", name="pk_collectedversion"),
    )
