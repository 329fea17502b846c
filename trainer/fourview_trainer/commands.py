"""The trainer's commands. Each imports its work when it is called, so `--help` is quick."""

import re
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

CohortFile = Annotated[
    Path, typer.Argument(exists=True, dir_okay=False, help="A CSV or xlsx table, one row an image.")
]
ClinicalFile = Annotated[
    Path | None, typer.Option(exists=True, dir_okay=False, help="A table of clinical features.")
]
CacheFolder = Annotated[
    Path | None, typer.Option(file_okay=False, help="Keep prepared images here, for later runs.")
]
Compare = Annotated[
    list[str] | None, typer.Option(help="A cohort column with an outside score to compare with.")
]


def _height_and_width(size: str | None) -> dict[str, int]:
    if size is None:
        return {}
    found = re.fullmatch(r"(\d+)\s*x\s*(\d+)", size.strip().lower())
    if not found or not all(32 <= int(side) <= 8192 for side in found.groups()):
        raise typer.BadParameter("write it as 1536x768, each from 32 to 8192", param_hint="--size")
    return {"height": int(found[1]), "width": int(found[2])}


def _a_share(value: float | None) -> float | None:
    if value is not None and not 0 < value < 1:
        raise typer.BadParameter("it must lie between 0 and 1, such as 0.007")
    return value


@app.command()
def train(
    cohort: CohortFile,
    out: Annotated[Path, typer.Option(help="The bundle's folder.")],
    recipe: Annotated[str, typer.Option(help="default, ibm, mit, or a TOML file.")] = "default",
    clinical: ClinicalFile = None,
    size: Annotated[str | None, typer.Option(metavar="HxW", help="What the networks see.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Instead of the recipe's.")] = None,
    init: Annotated[
        str | None, typer.Option(help="imagenet, random, a .safetensors file, or a bundle.")
    ] = None,
    prevalence: Annotated[
        float | None,
        typer.Option(callback=_a_share, help="The share of malignant exams to assume."),
    ] = None,
    drop: Annotated[list[str] | None, typer.Option(help="A feature to leave out.")] = None,
    allow: Annotated[list[str] | None, typer.Option(help="A suspect feature to keep.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Instead of the recipe's.")] = None,
    cache: CacheFolder = None,
    compare: Compare = None,
    test: Annotated[bool, typer.Option(help="Evaluate on the test split at the end.")] = True,
) -> None:
    """Train and calibrate a bundle, and evaluate it on the test split."""
    framing = _height_and_width(size)

    from fourview.tables import column_name
    from fourview_trainer.cohort_table import read_cohort
    from fourview_trainer.recipe import read_recipe

    chosen = read_recipe(recipe)
    chosen = chosen.changed(
        framing=framing,
        training={"epochs": epochs, "init": init, "seed": seed},
        features={
            "drop": [*chosen.features.drop, *map(column_name, drop or ())],
            "allow": [*chosen.features.allow, *map(column_name, allow or ())],
        },
    )
    exams = read_cohort(cohort, clinical, compare or ())

    from fourview_trainer.runs import train_and_test
    from fourview_trainer.training import Run

    run = Run(out.resolve(), Path(recipe).stem, prevalence, cache)
    train_and_test(exams, chosen, run, fit_size=size is None, test=test)
