"""Finding past studies in an archive, and pulling them."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

from fourview.dicom.inbox import Inbox
from fourview.dicom.settings import Peer


@dataclass(frozen=True)
class Found:
    study_uid: str
    accession: str
    instances: int | None


def find_studies(
    peer: Peer, *, calling_ae: str, day: date | None = None, accession: str | None = None
) -> list[Found]:
    raise NotImplementedError


def move_study(peer: Peer, study_uid: str, *, calling_ae: str, destination_ae: str) -> int:
    raise NotImplementedError


def get_study(
    peer: Peer, study_uid: str, inbox: Inbox, *, calling_ae: str, incoming: Path, issuer: str
) -> int:
    raise NotImplementedError
