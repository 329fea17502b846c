"""`python -m fourview.store.migrations MESSAGE` drafts the migration that the tables need."""

import sys

from alembic import command
from sqlalchemy import create_engine

from fourview.store.database import alembic_config, known_versions

with create_engine("sqlite://").begin() as connection:
    config, number = alembic_config(connection), len(known_versions()) + 1
    command.upgrade(config, "head")
    command.revision(config, sys.argv[1], autogenerate=True, rev_id=f"{number:04}")
