"""The database: SQLite in WAL mode, or PostgreSQL for several nodes."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import URL, Connection, create_engine, event, func, inspect, make_url, select, text
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import Session

from fourview.errors import PermanentError, RetriableError

if TYPE_CHECKING:
    from alembic.config import Config

_MIGRATIONS = Path(__file__).with_name("migrations")
_KEEPALIVES = {"keepalives_idle": "10", "keepalives_interval": "5", "keepalives_count": "3"}
_IMPATIENT = {"connect_timeout": "10", **_KEEPALIVES}


class Database:
    def __init__(self, url: str | None, data_dir: Path) -> None:
        """Open the site's database, creating or upgrading its tables."""
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        data_dir.chmod(0o700)
        try:
            address = (
                make_url(url)
                if url
                else URL.create("sqlite", database=str(data_dir / "fourview.db"))
            )
            if address.drivername in ("postgres", "postgresql"):
                address = address.set(drivername="postgresql+psycopg")
            # Two nodes' six processes stay within PostgreSQL's default of 100 connections.
            remote = address.get_backend_name() == "postgresql"
            self.engine = create_engine(
                address.update_query_dict({**_IMPATIENT, **address.query}) if remote else address,
                hide_parameters=True,
                pool_pre_ping=remote,
                max_overflow=10 if remote else 20,
            )
        except ArgumentError as error:
            raise PermanentError("database: expected postgresql://user@host/name") from error
        except ImportError as error:
            raise PermanentError("database: install the `postgres` extra for PostgreSQL") from error
        self._turn = data_dir / "fourview.lock" if self.engine.name == "sqlite" else None
        if self._turn:
            event.listen(self.engine, "connect", _configure_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        else:
            event.listen(self.engine, "connect", _configure_postgresql)
        try:
            self._migrate()
        except DBAPIError as error:
            cause = str(error.orig).splitlines()[0]
            shown = address.set(query={})  # The options may hold a password.
            raise RetriableError(f"cannot open the database {shown}: {cause}") from error

    @contextmanager
    def read(self) -> Iterator[Session]:
        with Session(self.engine, expire_on_commit=False) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction, which is on disk when the block ends."""
        engine = self.engine.execution_options(writes=True)
        with (
            self._taking_turn(),
            Session(engine, expire_on_commit=False) as session,
            session.begin(),
        ):
            yield session

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _taking_turn(self) -> Iterator[None]:
        """SQLite's writers poll for their turn with growing sleeps; a file lock wakes them."""
        if self._turn is None:
            yield
            return
        with self._turn.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def _migrate(self) -> None:
        known = known_versions()
        with self.engine.connect() as connection:
            if inspect(connection).has_table("alembic_version"):
                version = connection.scalar(text("SELECT version_num FROM alembic_version"))
                if version == known[-1]:
                    return
                if version not in known:
                    raise PermanentError("a newer Fourview wrote this database; upgrade Fourview")

        from alembic import command

        with self.write() as session:
            lock(session, "migration")
            command.upgrade(alembic_config(session.connection()), "head")


def known_versions() -> list[str]:
    """The migrations' numbers, oldest first, found without the cost of importing Alembic."""
    return sorted(file.name[:4] for file in _MIGRATIONS.glob("versions/[0-9]*.py"))


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    return config


def lock(session: Session, name: str, *, shared: bool = False) -> None:
    """Hold a named lock until the transaction ends. SQLite needs none: it has one writer.

    Against deadlock, locks are taken in this order: patients' records, images, studies' names,
    studies' rows (all at once, by `studies.locked`), and then the rows that belong to a study.
    """
    if session.get_bind().dialect.name == "postgresql":
        take = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        session.execute(select(take(func.hashtextextended(name, 0))))


def _configure_postgresql(connection: Any, _: object) -> None:
    """Else the server would hold the locks of a node that lost its power for two hours."""
    for name, value in _KEEPALIVES.items():
        connection.execute(f"SET tcp_{name} = {value}")
    connection.commit()


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # `_begin_sqlite` opens transactions instead
    for pragma in (
        "busy_timeout = 60000",
        "journal_mode = WAL",
        "synchronous = FULL",
        "foreign_keys = ON",
    ):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
