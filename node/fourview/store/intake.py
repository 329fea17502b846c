"""Files arriving objects into studies, and says when each study is due."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo

from sqlalchemy import ColumnElement, select, update
from sqlalchemy.orm import Session

from fourview.dicom.inbox import Arrival
from fourview.imaging.eligibility import Exclusion
from fourview.imaging.header import Header
from fourview.imaging.views import choose_views
from fourview.store.database import lock
from fourview.store.tables import Event, Image, RecordState, Rejection, Study, now

REJECTED = Exclusion("withdrawn by a rejection note")


@dataclass(frozen=True)
class Intake:
    node: str
    quiet: timedelta
    prior_after: timedelta
    zone: tzinfo | None

    def file(self, session: Session, arrival: Arrival, file: str | None) -> str | None:
        """Record an object, and give the name of any file that is now of no use."""
        header = arrival.header
        lock(session, f"image {header.sop_uid}")
        if session.get(Rejection, header.sop_uid):
            header = withdrawn(header, REJECTED)
        known = session.get(Image, header.sop_uid)
        if known and (known.header, known.digest) == (header, arrival.digest):
            self._resent(session, known, arrival)
            return file
        earlier = known.header if known else None
        uids = sorted({header.study_uid, (earlier or header).study_uid})
        studies = {uid: self._study(session, uid, header) for uid in uids}
        if studies[header.study_uid] is None:
            return file  # such as a CT scan: no study of ours

        spare = known.file if known else None
        session.merge(
            Image(
                sop_uid=header.sop_uid,
                study_uid=header.study_uid,
                header=header,
                file=file,
                digest=arrival.digest,
                sender=arrival.sender,
                received=now(),
            )
        )
        corrected = earlier is not None and filing(earlier) != filing(header)
        if corrected:
            action = f"resent image {header.sop_uid} with another patient, order, study or view"
            session.add(Event(actor=arrival.sender, action=action, subject=header.study_uid))
        for study in filter(None, studies.values()):
            study.has_originals |= file is not None
            self._changed(session, study, arrival.association, corrected=corrected)
        return spare

    def reject(self, session: Session, arrival: Arrival) -> None:
        for sop_uid in sorted(arrival.rejects):
            lock(session, f"image {sop_uid}")
            session.merge(Rejection(sop_uid=sop_uid))
            image = session.get(Image, sop_uid)
            if image and image.header.exclusion != REJECTED:
                study = session.get_one(Study, image.study_uid, with_for_update=True)
                image.header = withdrawn(image.header, REJECTED)
                action = f"rejected image {sop_uid}"
                session.add(Event(actor=arrival.sender, action=action, subject=study.uid))
                self._changed(session, study, arrival.association, corrected=True)

    def is_prior(self, header: Header) -> bool:
        acquired = header.acquired_in(self.zone)
        today = datetime.now(self.zone).replace(tzinfo=None)
        return acquired is not None and today - acquired > self.prior_after

    def _study(self, session: Session, uid: str, header: Header) -> Study | None:
        lock(session, f"study {uid}")
        study = session.get(Study, uid, with_for_update=True)
        if study is None and header.is_mammography:
            study = Study(uid=uid, prior=self.is_prior(header), receiver=self.node)
            study.received = study.last_image = study.touched = now()
            self._describe(study, header)
            session.add(study)
            session.flush()
        return study

    def _resent(self, session: Session, image: Image, arrival: Arrival) -> None:
        """Nothing is new, but a study that waits for an association's end waits for this one."""
        waiting = (Study.uid == image.study_uid, Study.association.is_not(None))
        values = {"association": arrival.association, "receiver": self.node}
        session.execute(update(Study).where(*waiting).values(values))

    def _changed(
        self, session: Session, study: Study, association: str, *, corrected: bool
    ) -> None:
        headers = session.scalars(select(Image.header).where(Image.study_uid == study.uid)).all()
        complete = False
        if headers:
            selection = choose_views(headers)
            complete = not selection.missing
            self._describe(study, selection.lead)
        # A correction withdraws a result, which must not wait for the quiet period.
        ready = complete or study.association is not None or (corrected and study.revision > 0)
        study.association, study.receiver = association if ready else None, self.node
        study.last_image = study.touched = now()
        study.due = now() + self.quiet
        study.changes += 1
        study.attempts = 0

    def _describe(self, study: Study, lead: Header) -> None:
        if (study.patient_id, study.issuer) != (lead.patient.id, lead.patient.issuer):
            study.record = RecordState.UNASKED
        study.lead = lead
        study.patient_id, study.issuer = lead.patient.id, lead.patient.issuer
        study.patient_name, study.accession = lead.patient.name, lead.accession
        study.acquired, study.device = lead.acquired_in(self.zone), lead.device.name


def associations_ended(session: Session, which: ColumnElement[bool]) -> None:
    """Make due the chosen studies that waited only for their sender to finish."""
    waiting = select(Study.uid).where(Study.association.is_not(None), which).order_by(Study.uid)
    if uids := session.scalars(waiting.with_for_update()).all():
        session.execute(
            update(Study).where(Study.uid.in_(uids)).values(due=now(), association=None)
        )


def withdrawn(header: Header, why: Exclusion) -> Header:
    return replace(header, view=None, exclusion=why)


def filing(header: Header) -> tuple[object, ...]:
    return *addressee(header), header.study_uid, header.view


def addressee(header: Header) -> tuple[str, str, str]:
    """Whose record and order a report lands in."""
    return header.patient.id, header.patient.issuer, header.accession
