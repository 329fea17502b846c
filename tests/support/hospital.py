"""What tests do to a running `Hospital`, and ask of it."""

import re
from datetime import timedelta
from itertools import count

from sqlalchemy import select, update

from fourview.dicom.client import store
from fourview.store.tables import Delivery, Identity, Revision, Study, now
from tests.support.datasets import changed, part10
from tests.support.hl7 import Sender
from tests.support.machine import eventually
from tests.support.node import Hospital, recent_phantom
from tests.support.traffic import is_idle, rows

_SEEDS = count(700_000)


def predecessor(report):
    for study in report.get("PredecessorDocumentsSequence", ()):
        return study.ReferencedSeriesSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID


class Clinic(Hospital):
    def woman(self, *, known=True, **options):
        """A phantom whom nobody has seen yet. If `known`, the EHR has her record."""
        phantom = recent_phantom(next(_SEEDS), **options)
        if known:
            self.ehr.add(phantom.patient, phantom.facts)
        return phantom

    def send(self, *datasets):
        """Over one association."""
        errors = store(self.node.peer, [part10(each) for each in datasets], calling_ae="MODALITY")
        assert errors == [None] * len(datasets)

    def screen(self, phantom, **attributes):
        """Send her four views with these attributes, and give the result."""
        self.send(*(changed(image, **attributes) for image in phantom.images.values()))
        return self.results(phantom)[-1]

    def tell(self, message):
        with Sender(self.node.site.hl7.port) as sender:
            assert sender.ask(message)[0] == "AA"

    def results(self, phantom):
        """Her study's revisions, once nothing of it waits any more."""
        eventually(lambda: is_idle(self.node, phantom.study_uid))
        return self.published(phantom)

    def published(self, phantom):
        hers = Revision.study_uid == phantom.study_uid
        return rows(self.node, select(Revision.result).where(hers).order_by(Revision.number))

    def study(self, phantom):
        with self.node.database.read() as session:
            return session.get(Study, phantom.study_uid)

    def deliveries(self, phantom, destination):
        query = select(Delivery).filter_by(study_uid=phantom.study_uid, destination=destination)
        return rows(self.node, query.order_by(Delivery.id))

    def change(self, table, *which, **values):
        """Set columns, which is how tests move the clock."""
        with self.node.database.write() as session:
            session.execute(update(table).where(*which).values(values))

    def let_quiet_pass(self, phantom):
        assert self.study(phantom).due > now() + timedelta(minutes=5)
        self.change(Study, Study.uid == phantom.study_uid, due=now())

    def patient_data_in_log(self):
        patients = [lead.patient for lead in rows(self.node, select(Study.lead))]
        identities = rows(self.node, select(Identity))
        words = {part for p in patients for part in (p.id, p.name, *p.name.split("^"))}
        words |= {identity.patient_id for identity in identities}
        for born in filter(None, (each.birth_date for each in (*patients, *identities))):
            words |= {f"{born:%Y%m%d}", born.isoformat()}
        log = self.node.log.read_text()
        telling = (word for word in words if len(word) > 5)  # A port may equal a short ID.
        return [word for word in telling if re.search(rf"(?<!\d){re.escape(word)}(?!\d)", log)]
