"""`python -m fourview.store.migrations MESSAGE` drafts the migration that the tables need."""

import sys
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine

folder = Path(__file__).parent
with create_engine("sqlite://").begin() as connection:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(folder))
    command.upgrade(config, "head")
    number = len(list(folder.glob("versions/[0-9]*.py"))) + 1
    command.revision(config, sys.argv[1], autogenerate=True, rev_id=f"{number:04}")
