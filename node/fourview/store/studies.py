"""The queue of studies that are due."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Select, select
from sqlalchemy.orm import Session

from fourview.store import nodes
from fourview.store.tables import Image, Study, now


@dataclass(frozen=True)
class Claim:
    """A study as it stood when a node took it."""

    study: Study
    images: dict[str, Image]


def locked(session: Session, *which: ColumnElement[bool]) -> list[Study]:
    """Lock the chosen studies in the database's order of UIDs, which need not be Python's."""
    # Asked for in order at once, they would be sought along the whole primary key.
    uids = session.scalars(select(Study.uid).where(*which)).all()
    query = select(Study).where(Study.uid.in_(uids), *which).order_by(Study.uid).with_for_update()
    return list(session.scalars(query.execution_options(populate_existing=True))) if uids else []


def due_for(node: str, busy: Collection[str]) -> Select:
    """The next study: live ones before priors, and the longest due first."""
    return (
        select(Study)
        .where(Study.due <= now(), nodes.free_for(node, Study.claimed_by), Study.uid.not_in(busy))
        .order_by(Study.prior, Study.due)
        .limit(1)
    )


def claim(session: Session, node: str, busy: Collection[str]) -> Claim | None:
    """The attempt is counted first, so that a study that kills the node is found out."""
    study = session.scalar(due_for(node, busy).with_for_update(skip_locked=True))
    if study is None:
        return None
    study.claimed_by = node
    study.attempts += 1
    images = session.scalars(select(Image).where(Image.study_uid == study.uid))
    return Claim(study, {image.sop_uid: image for image in images})


def still_held(session: Session, claim: Claim) -> Study | None:
    """Lock the study, unless something new has come or another node has taken it over."""
    study = session.get_one(Study, claim.study.uid, with_for_update=True)
    if study.claimed_by != claim.study.claimed_by:
        return None
    if (study.changes, study.revision) != (claim.study.changes, claim.study.revision):
        study.claimed_by, study.attempts = None, 0
        return None
    return study


def release(study: Study, due: datetime | None = None) -> None:
    study.claimed_by, study.due = None, due
    if due is None:
        study.attempts, study.association = 0, None


def look_again(study: Study) -> None:
    """Something but its images has changed. A study that is still arriving goes on waiting."""
    study.changes += 1
    study.attempts = 0
    study.due = study.due or now()
