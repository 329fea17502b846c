"""Each test of the store runs on both databases."""

from contextlib import closing

import pytest

from tests.support.desk import Desk
from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def desk(request, tmp_path):
    server = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    desk = Desk(tmp_path / "data", database=server and server.new_database())
    with closing(desk.database):
        yield desk
    assert not server or server.deadlocks == 0
