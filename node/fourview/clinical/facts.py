"""A fact: one dated, coded statement about a patient."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Kind(StrEnum):
    DEMOGRAPHIC = "demographic"
    INTAKE = "intake"
    """An answer given at registration or with an order."""
    OBSERVATION = "observation"
    DIAGNOSIS = "diagnosis"


@dataclass(frozen=True)
class Fact:
    kind: Kind
    system: str
    """The coding system as its source wrote it (`LN`, `I10`, `SCT`, a local name, or empty).

    Demographics have the system `PID` and the codes `sex` and `race`.
    """
    code: str
    value: float | str | None
    """A number, or a coded answer's code, or short text. A diagnosis has none."""
    recorded: datetime
    """When its source recorded it (result time, else observation time), on the site's clock."""
    date_only: bool = False
    """The source gave no time of day; `recorded` is then that day's midnight."""
    unit: str = ""
    accession: str = ""
    """The order that it belongs to, if any, by which an exam's own read is known."""
