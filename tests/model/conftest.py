import pytest

from fourview.model.bundle import Bundle
from fourview.model.scorer import Scorer


@pytest.fixture(scope="session")
def scorer(bundle):
    return Scorer(Bundle.open(bundle))
