"""One phantom cohort, and one bundle trained on it, for the whole run. Copy before changing."""

import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock


def _made_once(factory, name, make):
    """The folder that `make` fills, in the one place that pytest-xdist's workers share."""
    root = factory.getbasetemp()
    folder = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / name
    done = folder.with_suffix(".done")
    with FileLock(folder.with_suffix(".lock")):
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            done.touch()
    return folder


@pytest.fixture(scope="session")
def phantom_cohort(tmp_path_factory):
    """The paths of the cohort table and the clinical table that `bundle` is trained on."""
    from fourview_trainer.phantoms import DEMO_WOMEN, write_cohort

    folder = _made_once(tmp_path_factory, "phantoms", lambda out: write_cohort(out, DEMO_WOMEN))
    return folder / "cohort.csv", folder / "clinical.csv"


@pytest.fixture(scope="session")
def bundle(request, tmp_path_factory):
    """The folder of a `demo` bundle. FOURVIEW_TEST_BUNDLE names one to use instead of training."""
    if named := os.environ.get("FOURVIEW_TEST_BUNDLE"):
        return Path(named).resolve()

    def train(out):
        from fourview_trainer.cohort_table import read_cohort
        from fourview_trainer.recipe import read_recipe
        from fourview_trainer.runs import train_and_test
        from fourview_trainer.training import Run

        cohort = read_cohort(*request.getfixturevalue("phantom_cohort"))
        train_and_test(cohort, read_recipe("demo"), Run(out, "demo"), test=False)

    return _made_once(tmp_path_factory, "demo-bundle", train)
