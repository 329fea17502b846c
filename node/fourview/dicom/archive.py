"""Finding past studies in an archive and pulling them, by the study root model."""

import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from pydicom import Dataset, uid
from pynetdicom.status import (
    QR_FIND_SERVICE_CLASS_STATUS,
    QR_GET_SERVICE_CLASS_STATUS,
    QR_MOVE_SERVICE_CLASS_STATUS,
)

from fourview.dicom.association import Association, Message, Service, encoded
from fourview.dicom.connection import Broken
from fourview.dicom.inbox import Inbox
from fourview.dicom.incoming import prepare_folder
from fourview.dicom.negotiation import DECODABLE, LITTLE_ENDIAN, associate
from fourview.dicom.receiver import Receiver, is_uid
from fourview.dicom.settings import MAX_OBJECT_MB, Peer
from fourview.errors import PermanentError, RetriableError
from fourview.imaging import attributes as read
from fourview.imaging.eligibility import MAMMOGRAM_CLASSES

MODELS = {
    Service.C_FIND: "1.2.840.10008.5.1.4.1.2.2.1",
    Service.C_MOVE: "1.2.840.10008.5.1.4.1.2.2.2",
    Service.C_GET: "1.2.840.10008.5.1.4.1.2.2.3",
}
_STATUSES = {
    Service.C_FIND: QR_FIND_SERVICE_CLASS_STATUS,
    Service.C_MOVE: QR_MOVE_SERVICE_CLASS_STATUS,
    Service.C_GET: QR_GET_SERVICE_CLASS_STATUS,
}
_PENDING = (0xFF00, 0xFF01)

# C-GET must name each class beforehand, in 128 contexts. The large images get one for each
# syntax, so that the archive can send them as it holds them.
_IMAGES = (
    *MAMMOGRAM_CLASSES,
    uid.DigitalMammographyXRayImageStorageForProcessing,
    uid.BreastTomosynthesisImageStorage,
    uid.SecondaryCaptureImageStorage,
)
_COMPANIONS = (
    uid.BreastProjectionXRayImageStorageForPresentation,
    uid.BreastProjectionXRayImageStorageForProcessing,
    uid.DigitalXRayImageStorageForProcessing,
    uid.UltrasoundImageStorage,
    uid.UltrasoundMultiFrameImageStorage,
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    uid.GrayscaleSoftcopyPresentationStateStorage,
    uid.KeyObjectSelectionDocumentStorage,
    uid.MammographyCADSRStorage,
    uid.BasicTextSRStorage,
    uid.EnhancedSRStorage,
    uid.ComprehensiveSRStorage,
    uid.Comprehensive3DSRStorage,
    uid.XRayRadiationDoseSRStorage,
    uid.EncapsulatedPDFStorage,
    uid.RawDataStorage,
    uid.SegmentationStorage,
)


@dataclass(frozen=True)
class Found:
    study_uid: str
    accession: str
    instances: int | None


def find_studies(
    peer: Peer, *, calling_ae: str, day: date | None = None, accession: str | None = None
) -> list[Found]:
    """The mammography studies of that day, or with exactly that accession number."""
    wanted = None if accession is None else accession.strip()
    if wanted == "":
        return []
    query = _identifier("")
    query.StudyDate = f"{day:%Y%m%d}" if day else ""
    # DICOM cannot escape a wildcard: ask for any one character there, and compare the answers.
    query.AccessionNumber = re.sub(r"[*\\]", "?", wanted or "")
    if not query.AccessionNumber.isascii():
        query.SpecificCharacterSet = "ISO_IR 192"
    query.ModalitiesInStudy = "MG"
    query.NumberOfStudyRelatedInstances = None
    matches = []
    with associate(peer, calling_ae, [(MODELS[Service.C_FIND], LITTLE_ENDIAN)]) as association:
        _ask(association, Service.C_FIND, query, peer)
        while (answer := association.response(Service.C_FIND)).status in _PENDING:
            matches.append(_found(answer.dataset()))
        answer.drain()
    _check(answer, Service.C_FIND, peer)
    studies = {each.study_uid: each for each in matches if each}
    return [each for each in studies.values() if wanted in (None, each.accession)]


def move_study(peer: Peer, study_uid: str, *, calling_ae: str, destination_ae: str) -> int:
    """Have the archive send a study to `destination_ae`, and say how many objects went."""
    query = _study(study_uid)
    with associate(peer, calling_ae, [(MODELS[Service.C_MOVE], LITTLE_ENDIAN)]) as association:
        _ask(association, Service.C_MOVE, query, peer, MoveDestination=destination_ae)
        while (answer := association.response(Service.C_MOVE)).status in _PENDING:
            answer.drain()
        answer.drain()
    advice = f"check that it knows the address of {destination_ae}, and that dicom.allow lists it"
    _check(answer, Service.C_MOVE, peer, advice)
    return _delivered(answer)


def get_study(
    peer: Peer,
    study_uid: str,
    inbox: Inbox,
    *,
    calling_ae: str,
    incoming: Path,
    issuer: str,
    max_object_mb: int = MAX_OBJECT_MB,
) -> int:
    """Fetch a study into `inbox` as if it had been sent, and say how many objects came."""
    query = _study(study_uid)
    prepare_folder(incoming)
    receiver = Receiver(
        inbox, incoming=incoming, sender=peer.ae_title, issuer=issuer, max_object_mb=max_object_mb
    )
    proposals = [
        (MODELS[Service.C_GET], LITTLE_ENDIAN),
        *((sop_class, [syntax]) for sop_class in _IMAGES for syntax in DECODABLE),
        *((sop_class, DECODABLE) for sop_class in _COMPANIONS),
    ]
    try:
        with associate(peer, calling_ae, proposals, receiving=_IMAGES + _COMPANIONS) as association:
            _ask(association, Service.C_GET, query, peer)
            answer = _receive_study(association, receiver)
    finally:
        receiver.end()
    _check(answer, Service.C_GET, peer, "see its log and ours, or pull by C-MOVE")
    return _delivered(answer)


def _receive_study(association: Association, receiver: Receiver) -> Message:
    while message := association.receive():
        if message.asks(Service.C_STORE):
            receiver.serve(association, message)
            continue
        if not message.answers(Service.C_GET):
            break
        message.drain()
        if message.status not in _PENDING:
            return message
    raise Broken("the peer did not finish the C-GET")


def _identifier(study_uid: str) -> Dataset:
    query = Dataset()
    query.QueryRetrieveLevel = "STUDY"
    query.StudyInstanceUID = study_uid
    return query


def _study(study_uid: str) -> Dataset:
    if not is_uid(study_uid):  # An empty one, or a wildcard, could match the whole archive.
        raise PermanentError("the study UID is malformed; a UID is digits and dots")
    return _identifier(study_uid)


def _ask(
    association: Association, service: Service, query: Dataset, peer: Peer, **fields: str
) -> None:
    if (context := association.context(MODELS[service])) is None:
        raise RetriableError(f"{peer.name} refuses study root {_name(service)}; enable it there")
    data = encoded(query, implicit=context.syntax.is_implicit_VR)
    association.request(service, context, data, **fields)


def _found(match: Dataset) -> Found | None:
    study_uid = read.text(match, "StudyInstanceUID")
    modalities = read.term(match, "ModalitiesInStudy")  # An optional key, which some ignore
    if not is_uid(study_uid) or (modalities and "MG" not in modalities.split("\\")):
        return None
    count = read.number(match, "NumberOfStudyRelatedInstances")
    return Found(study_uid, read.text(match, "AccessionNumber"), int(count) if count else None)


def _check(answer: Message, service: Service, peer: Peer, advice: str = "see its log") -> None:
    failed = answer.number("NumberOfFailedSuboperations")
    if failed or not answer.succeeded:
        _, meaning = _STATUSES[service].get(answer.status, ("", "Unknown Status"))
        count = f", {failed} of its objects not sent" if failed else ""
        raise RetriableError(
            f"{peer.name} answered {_name(service)} with status 0x{answer.status:04X} "
            f"({meaning}){count}; {advice}"
        )


def _delivered(answer: Message) -> int:
    kinds = ("Completed", "Warning")
    return sum(answer.number(f"NumberOf{kind}Suboperations") or 0 for kind in kinds)


def _name(service: Service) -> str:
    return service.name.replace("_", "-")
