"""Measures of a model, as functions of arrays. A measure that the data cannot give is `None`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import norm, rankdata

RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


class Ranking:
    """Scores sorted once, so that each resample's ROC curve costs only a weighted count."""

    def __init__(self, labels: np.ndarray, scores: np.ndarray) -> None:
        self._known = ~(np.isnan(labels) | np.isnan(scores))
        self._positive = labels[self._known] == 1
        _, self._rank = np.unique(-scores[self._known], return_inverse=True)

    def curve(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray] | None:
        """False and true positive rates, from the strictest threshold to the most lenient."""
        counts = np.ones(len(self._rank)) if weights is None else weights[self._known]
        false, true = (
            np.append(0, np.bincount(self._rank, counts * side).cumsum())
            for side in (~self._positive, self._positive)
        )
        return (false / false[-1], true / true[-1]) if false[-1] and true[-1] else None

    def auc(self, weights: np.ndarray | None = None) -> float | None:
        curve = self.curve(weights)
        return float(np.trapezoid(curve[1], curve[0])) if curve else None

    def specificity_at(self, sensitivity: float, weights: np.ndarray | None = None) -> float | None:
        curve = self.curve(weights)
        return float(1 - curve[0][np.argmax(curve[1] >= sensitivity - 1e-12)]) if curve else None


def auc(labels: np.ndarray, scores: np.ndarray) -> float | None:
    return Ranking(labels, scores).auc()


def bootstrap(
    measure: Callable[[np.ndarray], float | None], patients: np.ndarray, level: float = 0.95
) -> Estimate | None:
    """Resample patients. `measure` takes how often each row was drawn."""
    value = measure(np.ones(len(patients)))
    if value is None:
        return None
    _, owner = np.unique(patients, return_inverse=True)
    count, random = owner.max() + 1, np.random.default_rng(0)
    draws = (
        np.bincount(random.integers(count, size=count), minlength=count)[owner].astype(float)
        for _ in range(RESAMPLES)
    )
    values = [each for each in map(measure, draws) if each is not None]
    low, high = np.quantile(values, [(1 - level) / 2, (1 + level) / 2])
    return Estimate(value, float(low), float(high))


def share(among: np.ndarray, hit: np.ndarray, weights: np.ndarray) -> float | None:
    """The weighted share of the rows `among` that are a `hit`."""
    total = weights[among].sum()
    return float(weights[among & hit].sum() / total) if total else None


def delong(labels: np.ndarray, first: np.ndarray, second: np.ndarray) -> float | None:
    """The two-sided p value for equal AUCs on the same cases (DeLong et al., 1988)."""
    known = ~(np.isnan(labels) | np.isnan(first) | np.isnan(second))
    positive = labels[known] == 1
    if min(positive.sum(), (~positive).sum()) < 2:
        return None

    def placements(scores: np.ndarray, side: np.ndarray) -> np.ndarray:
        """For each case of one class, the share of the other class that scores below it."""
        return (rankdata(scores)[side] - rankdata(scores[side])) / (~side).sum()

    gaps = [
        placements(first[known], s) - placements(second[known], s) for s in (positive, ~positive)
    ]
    variance = sum(gap.var(ddof=1) / len(gap) for gap in gaps)
    if variance == 0:
        return float(gaps[0].mean() == 0)
    return float(2 * norm.sf(abs(gaps[0].mean()) / np.sqrt(variance)))


def confusion(truth: np.ndarray, said: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """True class by predicted class, of four."""
    known = ~np.isnan(truth)
    cells = (4 * truth[known] + said[known]).astype(int)
    return np.bincount(cells, None if weights is None else weights[known], 16).reshape(4, 4)


def linear_kappa(table: np.ndarray) -> float | None:
    distance = abs(np.subtract.outer(np.arange(len(table)), np.arange(len(table))))
    by_chance = (np.outer(table.sum(axis=1), table.sum(axis=0)) * distance).sum()
    return float(1 - (table * distance).sum() * table.sum() / by_chance) if by_chance else None


def cumulative_incidence(by_year: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Kaplan-Meier risk by each year, from cases x years of 0, 1 or NaN (lost to follow-up)."""
    free_before = np.column_stack([np.ones(len(by_year), bool), by_year[:, :-1] == 0])
    at_risk = free_before & ~np.isnan(by_year)
    hazard = weights @ (at_risk & (by_year == 1)) / np.maximum(weights @ at_risk, 1e-12)
    return 1 - np.cumprod(1 - hazard)


def missed_bound(cancers: int) -> float | None:
    """With 95% confidence, at most this share of future cancers score below the lowest of n."""
    return 1 - 0.05 ** (1 / cancers) if cancers else None
