"""Reports and flags on their way. Their bytes are committed before they are first sent."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from pydantic import PositiveFloat
from sqlalchemy import ColumnElement, Select, exists, select, update
from sqlalchemy.orm import Session, aliased, undefer

from fourview.reports.formats import Reference
from fourview.settings import Settings
from fourview.store import nodes, studies
from fourview.store.tables import Delivery, DeliveryState, Event, Study, now

WORKLIST = "worklist"
"""The destination of flags."""
FLAG = "flag"
UNDELIVERED = (DeliveryState.PENDING, DeliveryState.FAILED)
_BATCH = 24


class RetryPolicy(Settings):
    """The wait doubles after each failure."""

    first_wait_s: PositiveFloat = 1
    longest_wait_s: PositiveFloat = 300
    give_up_after_hours: PositiveFloat = 72


def ready_for(destination: str, node: str) -> Select:
    """What may be sent now: nothing overtakes an earlier revision, or one that is under way."""
    other = aliased(Delivery)
    ahead = exists().where(
        other.study_uid == Delivery.study_uid,
        other.destination == destination,
        ((other.revision < Delivery.revision) & (other.state == DeliveryState.PENDING))
        | ~nodes.free_for(node, other.claimed_by),
    )
    return (
        select(Delivery)
        .where(Delivery.state == DeliveryState.PENDING, Delivery.destination == destination)
        .where(Delivery.due <= now(), nodes.free_for(node, Delivery.claimed_by), ~ahead)
        .order_by(Delivery.due)
        # Flags go one by one, so that one superseded in the meantime is not sent.
        .limit(1 if destination == WORKLIST else _BATCH)
    )


def claim(session: Session, destination: str, node: str) -> Sequence[Delivery]:
    query = ready_for(destination, node).options(undefer(Delivery.content))
    batch = session.scalars(query.with_for_update(skip_locked=True, of=Delivery)).all()
    for delivery in batch:
        delivery.claimed_by = node
    return batch


def settle(session: Session, errors: Mapping[Delivery, str | None], policy: RetryPolicy) -> None:
    """Record one attempt at each claimed delivery. `None` says that it arrived."""
    uids = {claimed.study_uid for claimed in errors}
    held = {study.uid: study for study in studies.locked(session, Study.uid.in_(uids))}
    for claimed, error in errors.items():
        delivery = session.get_one(Delivery, claimed.id, with_for_update=True)
        if delivery.claimed_by == claimed.claimed_by:  # Else another node has taken it over.
            _record(session, held[claimed.study_uid], delivery, error, policy)


def _record(
    session: Session, study: Study, delivery: Delivery, error: str | None, policy: RetryPolicy
) -> None:
    delivery.claimed_by, delivery.error = None, error
    delivery.attempts += 1
    if error is None:
        delivery.state = DeliveryState.SENT
        delivery.sent = study.touched = now()
        supersede(  # An older one that was given up on must not follow this one.
            session,
            study.uid,
            Delivery.destination == delivery.destination,
            Delivery.revision.between(study.first_revision, delivery.revision - 1),
        )
    elif delivery.state == DeliveryState.PENDING:
        wait_s = policy.first_wait_s * 2 ** min(delivery.attempts - 1, 30)
        delivery.due = now() + timedelta(seconds=min(wait_s, policy.longest_wait_s))
        if now() - delivery.queued > timedelta(hours=policy.give_up_after_hours):
            delivery.state = DeliveryState.FAILED


def supersede(session: Session, study_uid: str, *which: ColumnElement[bool]) -> int:
    """Give up the chosen undelivered reports of a study for good; says how many."""
    chosen = (Delivery.study_uid == study_uid, Delivery.state.in_(UNDELIVERED), *which)
    change = update(Delivery).where(*chosen).values(state=DeliveryState.SUPERSEDED)
    return len(session.execute(change.returning(Delivery.id)).all())


def supersede_flags(session: Session, study: Study) -> int:
    """A withdrawal that is owed to the study's former patient still goes out."""
    own = Delivery.revision >= study.first_revision
    return supersede(session, study.uid, Delivery.destination == WORKLIST, own)


def hurry(session: Session, destination: str) -> None:
    """A destination is back, so nothing for it needs to sit out its wait."""
    waiting = select(Delivery.id).where(
        Delivery.state == DeliveryState.PENDING,
        Delivery.destination == destination,
        Delivery.due > now(),
    )
    unlocked = waiting.with_for_update(skip_locked=True)
    session.execute(update(Delivery).where(Delivery.id.in_(unlocked)).values(due=now()))


def retry(session: Session, actor: str, *which: ColumnElement[bool]) -> int:
    """Send the chosen undelivered reports again at once; says how many."""
    chosen = Delivery.state.in_(UNDELIVERED), *which
    studies.locked(session, Study.uid.in_(select(Delivery.study_uid).where(*chosen)))
    change = update(Delivery).where(*chosen)
    again = change.values(state=DeliveryState.PENDING, due=now(), queued=now(), attempts=0)
    uids = session.scalars(again.returning(Delivery.study_uid)).all()
    session.add_all(
        Event(actor=actor, action="retried deliveries", subject=uid) for uid in set(uids)
    )
    return len(uids)


def predecessors(session: Session, study: Study) -> dict[tuple[str, str], Reference | None]:
    """By destination and format, the last report filed under the study's present patient."""
    rows = session.execute(
        select(Delivery.destination, Delivery.format, Delivery.reference)
        .where(Delivery.study_uid == study.uid, Delivery.revision >= study.first_revision)
        .order_by(Delivery.revision)
    )
    return {(destination, format): reference for destination, format, reference in rows}
