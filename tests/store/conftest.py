"""Each test of the store runs on both databases."""

from contextlib import closing

import pytest

from tests.support.desk import Desk


@pytest.fixture
def desk(database_url, tmp_path):
    desk = Desk(tmp_path / "data", database=database_url)
    with closing(desk.database):
        yield desk
