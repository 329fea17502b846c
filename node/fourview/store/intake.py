"""Files arriving objects into studies, and says when each study is due."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from fourview.dicom.inbox import Arrival
from fourview.imaging.eligibility import Exclusion
from fourview.imaging.header import Header
from fourview.imaging.views import choose_views
from fourview.store.database import lock
from fourview.store.studies import locked
from fourview.store.tables import (
    Event,
    Image,
    Import,
    RecordState,
    Rejection,
    Study,
    StudyState,
    now,
)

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
        earlier = known.header if known else None
        lock(session, f"study {header.study_uid}")  # It may have no row to lock yet.
        uids = {header.study_uid, (earlier or header).study_uid}
        studies = {study.uid: study for study in locked(session, Study.uid.in_(uids))}
        if header.study_uid not in studies:
            if not arrival.header.is_mammography:
                return file  # such as a CT scan: no study of ours
            studies[header.study_uid] = self._open(session, header)
        same = known and (known.header, known.digest) == (header, arrival.digest)
        if self._goes_live(session, studies[header.study_uid], header):
            same = False
        if known and same and (known.file or not header.view):
            self._resent(session, studies[header.study_uid], arrival)
            return file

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
        studies[header.study_uid].has_originals |= file is not None
        # What the PACS adds later, such as the radiologist's report, bears on no result.
        if arrival.header.is_mammography or (earlier and earlier.is_mammography):
            for study in studies.values():
                self._changed(session, study, arrival.association, corrected=corrected)
        return spare

    def reject(self, session: Session, arrival: Arrival) -> None:
        images = []
        for sop_uid in sorted(arrival.rejects):
            lock(session, f"image {sop_uid}")
            session.merge(Rejection(sop_uid=sop_uid))
            image = session.get(Image, sop_uid)
            if image and image.header.exclusion != REJECTED:
                images.append(image)
        studies = locked(session, Study.uid.in_({image.study_uid for image in images}))
        for image in images:
            image.header = withdrawn(image.header, REJECTED)
            action = f"rejected image {image.sop_uid}"
            session.add(Event(actor=arrival.sender, action=action, subject=image.study_uid))
        for study in studies:
            self._changed(session, study, arrival.association, corrected=True)

    def is_prior(self, header: Header) -> bool:
        acquired = header.acquired_in(self.zone)
        today = datetime.now(self.zone).replace(tzinfo=None)
        return acquired is not None and today - acquired > self.prior_after

    def _open(self, session: Session, header: Header) -> Study:
        imported = session.get(Import, header.study_uid) is not None
        study = Study(uid=header.study_uid, imported=imported, receiver=self.node)
        study.prior = imported or self.is_prior(header)
        study.received = study.last_image = study.touched = now()
        self._describe(study, header)
        session.add(study)
        session.flush()
        return study

    def _goes_live(self, session: Session, study: Study, header: Header) -> bool:
        """An import may bring a fresh exam before its modality does. It is still owed a flag."""
        if not study.imported or header.view is None or self.is_prior(header):
            return False
        if session.get_one(Import, study.uid).pulled:
            study.prior = study.imported = False
        return not study.imported

    def _resent(self, session: Session, study: Study, arrival: Arrival) -> None:
        """Nothing is new, but to send a study again is how one that got no score gets another try.

        A study that waits for an association's end now waits for this one's.
        """
        unscored = study.state == StudyState.FAILED or study.inputs is None
        if study.due is None and unscored and not study.prior:
            self._changed(session, study, arrival.association, corrected=False)
        elif study.association is not None:
            study.association, study.receiver = arrival.association, self.node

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
    waiting = Study.association > ""  # SQLite answers IS NOT NULL without the index.
    for study in locked(session, waiting, which):
        study.due, study.association = now(), None


def withdrawn(header: Header, why: Exclusion) -> Header:
    return replace(header, view=None, exclusion=why)


def filing(header: Header) -> tuple[object, ...]:
    return *addressee(header), header.patient.birth_date, header.study_uid, header.view


def addressee(header: Header) -> tuple[str, str, str]:
    """Whose record and order a report lands in."""
    return header.patient.id, header.patient.issuer, header.accession
