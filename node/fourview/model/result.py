"""The result for one study: all that its JSON line, its reports and its flag say."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

from fourview.clinical.record import Features
from fourview.imaging.anatomy import Side, View
from fourview.imaging.views import Selection, Skipped


class Status(StrEnum):
    SCORED = "scored"
    PARTIAL = "partial"
    REFUSED = "refused"


class Triage(StrEnum):
    PRIORITY = "priority"
    ROUTINE = "routine"
    LOW = "low"
    NOT_PROCESSED = "not_processed"


@dataclass(frozen=True)
class BreastScore:
    """Calibrated probabilities from 0 to 1. An output that the bundle lacks is `None`."""

    malignancy: float
    abnormality: float | None = None


@dataclass(frozen=True)
class Mark:
    """What drove a `priority` score, as (column, row) in the stored image."""

    sop_uid: str
    view: View
    centre: tuple[float, float]
    outline: tuple[tuple[float, float], ...]
    """A closed polygon: the first point is repeated at the end."""


@dataclass(frozen=True)
class Result:
    study_uid: str
    status: Status
    triage: Triage
    model: str
    """The bundle's ID."""
    reason: str | None = None
    """Why the study is partial or refused."""
    views: Mapping[View, tuple[str, ...]] = field(default_factory=dict)
    """The SOP UIDs scored, latest first; several for a tiled view."""
    skipped: tuple[Skipped, ...] = ()
    left: BreastScore | None = None
    right: BreastScore | None = None
    priority_sides: tuple[Side, ...] = ()
    marks: tuple[Mark, ...] = ()
    risk: tuple[float, ...] | None = None
    """The probability of cancer within 1, 2, ... 5 years."""
    density: str | None = None
    """`A` to `D`."""
    clinical: Features = field(default_factory=dict)
    """The features that the model used."""
    clinical_missing: tuple[str, ...] = ()
    """The networks' selected features that were unknown."""
    contributions: Mapping[str, float] = field(default_factory=dict)
    """What moved the higher breast's score from the average, in log-odds, largest first."""
    notes: tuple[str, ...] = ()
    """What a reader should know: a record that was not joined, why `low` was withheld."""
    prevalence: float | None = None
    """The share of malignant exams that the probabilities assume."""
    demo: bool = False
    """The model was trained on phantoms."""

    @classmethod
    def refused(cls, selection: Selection, reason: str, *, model: str, demo: bool) -> "Result":
        return cls(
            study_uid=selection.lead.study_uid,
            status=Status.REFUSED,
            triage=Triage.NOT_PROCESSED,
            model=model,
            reason=reason,
            skipped=selection.skipped,
            demo=demo,
        )

    @property
    def breasts(self) -> dict[Side, BreastScore]:
        both = {Side.LEFT: self.left, Side.RIGHT: self.right}
        return {side: score for side, score in both.items() if score}

    @property
    def malignancy(self) -> float | None:
        """The exam's score: the larger of its breasts'."""
        return max((score.malignancy for score in self.breasts.values()), default=None)

    def as_json(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        return {
            **asdict(self),
            **views_as_json(self.views, self.skipped),
            "malignancy": self.malignancy,
        }


def views_as_json(
    views: Mapping[View, tuple[str, ...]], skipped: tuple[Skipped, ...]
) -> dict[str, Any]:
    return {
        "views": {view: uids[0] for view, uids in views.items()},
        "tiles": {view: list(uids) for view, uids in views.items() if len(uids) > 1},
        "skipped": [{"sop_uid": each.sop_uid, "reason": each.reason} for each in skipped],
    }
