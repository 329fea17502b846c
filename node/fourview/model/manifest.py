"""A bundle's manifest: all that is known of a model, short of its weights."""

from datetime import datetime
from typing import Any, Literal

import numpy as np
from pydantic import Field

from fourview.imaging.framing import Framing
from fourview.model.architecture import NetworkSpec, Task
from fourview.model.schema import Schema
from fourview.settings import Settings

FORMAT = 1


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -np.asarray(logits, float)))


class Platt(Settings):
    slope: float = 1.0
    intercept: float = 0.0

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.slope * scores + self.intercept

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return sigmoid(self.logits(scores))


class Member(Settings):
    """One trained network of the ensemble."""

    spec: NetworkSpec
    split: int
    features: tuple[str, ...] = ()
    """The clinical features selected on its own training patients."""


class Stage(Settings):
    """How images' scores become a breast's."""

    combine: Literal["booster", "max"] = "booster"
    start_from_mean: bool = True
    """The booster corrects the networks' mean logit instead of starting afresh."""
    embeddings: bool = False
    """The encoding includes the networks' averaged embeddings."""


class Calibration(Settings):
    breast: dict[Task, Platt]
    risk: tuple[Platt, ...] = ()
    """From year 2, as far as the cohort was followed, for women with no cancer in year 1."""
    density_cuts: tuple[float, ...] = ()
    """Where the images' mean expected class passes from A to B, B to C and C to D."""
    prevalence: float
    """The share of malignant exams that the probabilities assume."""
    cohort_prevalence: float


class Thresholds(Settings):
    cancer_free: tuple[float, ...]
    """Evenly spaced quantiles, 0 to 1, of held-out cancer-free screening exams' scores."""
    low: float | None
    """`None` for a bundle that has not earned the category."""
    cancers: int
    """The women whose cancers set `low`."""
    normal_exams: int

    def priority(self, share: float) -> float:
        shares = np.linspace(0, 1, len(self.cancer_free))
        return float(np.interp(share, shares, self.cancer_free))


class Manifest(Settings):
    format: int = FORMAT
    id: str = Field(pattern=r"^[0-9A-Za-z][0-9A-Za-z-]*$")
    created: datetime
    recipe: str
    demo: bool
    preprocessing: int
    framing: Framing
    features: Schema
    members: tuple[Member, ...]
    stage: Stage
    margins: dict[Task, Platt]
    """From the networks' mean logit to where each booster starts."""
    calibration: Calibration
    thresholds: Thresholds
    devices: dict[str, int]
    """The exams that each device gave to training or calibration."""
    counts: dict[str, int]
    metrics: dict[str, Any] = Field(default_factory=dict)
    checksums: dict[str, str] = Field(default_factory=dict)
    """SHA-256 of every other file in the bundle."""
