"""Files what the EHR says, and reopens the studies that it bears on."""

from datetime import timedelta

from sqlalchemy import select, tuple_
from sqlalchemy.orm import Session

from fourview.hl7.updates import PatientUpdate, Update
from fourview.store import outbox, records, studies
from fourview.store.database import Database, lock
from fourview.store.tables import SeenMessage, Study, StudyState, now


def take_message(database: Database, update: Update, live_for: timedelta) -> bool:
    """Says whether any study was reopened. A message that was seen before changes nothing."""
    with database.write() as session:
        lock(session, records.RECORDS_LOCK)
        if session.get(SeenMessage, update.message_key):
            return False
        session.add(SeenMessage(key=update.message_key))
        reopened = [take_update(session, patient, live_for) for patient in update.patients]
    return any(reopened)


def take_update(
    session: Session, update: PatientUpdate, live_for: timedelta, *, fetched_for: str = ""
) -> bool:
    """Studies older than `live_for` are left as reported, and so is the one `fetched_for`."""
    changes = records.apply(session, update)
    owners = [(identity.patient_id, identity.issuer) for identity in changes.identities]
    hers = select(Study).where(tuple_(Study.patient_id, Study.issuer).in_(owners))
    live = hers.where(~Study.prior, Study.received > now() - live_for, Study.uid != fetched_for)
    reopened = False
    for study in session.scalars(live.order_by(Study.uid).with_for_update()) if owners else ():
        orders = [o for o in changes.orders if records.is_for(o, study.accession, study.uid)]
        if any(order.signed for order in orders):
            outbox.supersede_flags(session, study)
        elif any(order.priority in ("S", "A") for order in orders):
            # A flag that is still waiting was written for the old priority, and might lower this.
            study.needs_flag |= outbox.supersede_flags(session, study) > 0
        affected = study.acquired is not None and changes.since.date() <= study.acquired.date()
        if (affected or orders) and study.state != StudyState.COLLECTED:
            studies.look_again(study)
            reopened = True
    return reopened
