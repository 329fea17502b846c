"""Work that failed, and giving it another chance."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from fourview.store import outbox, studies
from fourview.store.tables import Alert, AlertKind, Delivery, Event, Study, StudyState


@dataclass(frozen=True)
class Retried:
    deliveries: int
    studies: int


def failed_studies(session: Session) -> list[str]:
    """Those with no report at all, and those reported as not processed because scoring failed."""
    alerted = select(Alert.subject).where(Alert.kind == AlertKind.STUDY_FAILED)
    either = select(Study.uid, Study.due)
    rows = session.execute(
        either.where(Study.state == StudyState.FAILED).union(
            either.where(Study.uid.in_(alerted), Study.inputs.is_(None))
        )
    )
    return sorted(uid for uid, due in rows if due is None)


def retry(
    session: Session,
    actor: str,
    *,
    uids: Collection[str] | None = None,
    destination: str | None = None,
) -> Retried:
    """With no choice, everything. Choosing a destination scores nothing again."""
    failed = [] if destination else failed_studies(session)
    failed = [uid for uid in failed if uids is None or uid in uids]
    for uid in failed:
        study = session.get_one(Study, uid, with_for_update=True)
        study.inputs = None
        studies.look_again(study)
        session.add(Event(actor=actor, action="retried scoring", subject=uid))
    which: list[ColumnElement[bool]] = []
    if uids is not None:
        which.append(Delivery.study_uid.in_(uids))
    if destination:
        which.append(Delivery.destination == destination)
    return Retried(outbox.retry(session, actor, *which), len(failed))
