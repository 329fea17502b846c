"""A whole `fourview train`: the bundle, its evaluation, and what is said about them."""

import shutil

from fourview.model.bundle import Bundle
from fourview_trainer import distributed
from fourview_trainer.cache import near_own_size
from fourview_trainer.cohort import Cohort
from fourview_trainer.progress import say
from fourview_trainer.recipe import Recipe
from fourview_trainer.training import Run, train


def train_and_test(
    cohort: Cohort, recipe: Recipe, run: Run, *, fit_size: bool = True, test: bool = True
) -> Bundle | None:
    if fit_size:
        images = [i for exam in cohort.exams for breast in exam.breasts for i in breast.images]
        recipe = recipe.model_copy(update={"framing": near_own_size(recipe.framing, images)})
    say(f"{len(cohort.exams)} exams, at {recipe.framing.height} x {recipe.framing.width}")
    with distributed.joined():
        bundle = train(cohort, recipe, run)
    if bundle:
        say(str(bundle.manifest.metrics))
        shutil.rmtree(run.work)
    return bundle
