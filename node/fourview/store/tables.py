"""The database's tables. Times are UTC, but for clinical ones, which are on the site's clock."""

from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import (
    BigInteger,
    Dialect,
    Enum,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Text,
    TypeDecorator,
    UniqueConstraint,
    text,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from fourview.clinical.facts import Fact
from fourview.clinical.findings import Finding
from fourview.imaging.header import Header
from fourview.model.result import Result, Triage
from fourview.reports.formats import Reference


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


class Json(TypeDecorator[Any]):
    """A typed record, stored as JSON text."""

    impl = Text
    cache_ok = True

    def __init__(self, kind: Any) -> None:
        super().__init__()
        self.kind = kind
        self._adapter = TypeAdapter(kind)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else self._adapter.dump_json(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else self._adapter.validate_json(value)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map = {  # noqa: RUF012
        str: Text,
        int: BigInteger().with_variant(Integer, "sqlite"),
        StrEnum: Enum(
            StrEnum, native_enum=False, length=24, values_callable=lambda e: [m.value for m in e]
        ),
    }


class StudyState(StrEnum):
    RECEIVING = "receiving"
    REPORTED = "reported"
    COLLECTED = "collected"
    """There was no model, or nothing in it was owed a result."""
    PRIOR = "prior"
    FAILED = "failed"
    """Not even a refusal could be written."""


class RecordState(StrEnum):
    UNASKED = "unasked"
    FETCHED = "fetched"
    UNANSWERED = "unanswered"


UNLISTED = text("listed != changes + revision")
"""The study has changed since its worklist columns were filled."""


class Study(Base):
    __tablename__ = "studies"
    __table_args__ = (
        Index(None, "patient_id", "issuer"),
        Index(None, "has_originals", "touched"),
        # The worklist is filtered, searched and sorted within this index alone.
        Index("ix_studies_worklist", "read", "place", "received", "triage", "search"),
        Index("ix_studies_unlisted", "listed", sqlite_where=UNLISTED, postgresql_where=UNLISTED),
    )

    uid: Mapped[str] = mapped_column(primary_key=True)
    state: Mapped[StudyState] = mapped_column(default=StudyState.RECEIVING, index=True)
    prior: Mapped[bool]
    """Kept for training, and never reported."""
    imported: Mapped[bool] = mapped_column(default=False)

    lead: Mapped[Header] = mapped_column(Json(Header))
    patient_id: Mapped[str]
    issuer: Mapped[str]
    patient_name: Mapped[str]
    accession: Mapped[str] = mapped_column(index=True)
    acquired: Mapped[datetime | None]
    device: Mapped[str]

    received: Mapped[datetime] = mapped_column(index=True)
    last_image: Mapped[datetime]
    touched: Mapped[datetime]
    """The last arrival or delivery, from which retention counts."""
    has_originals: Mapped[bool] = mapped_column(default=False)
    association: Mapped[str | None] = mapped_column(index=True)
    """Set while the study needs only this association's end to be due."""
    receiver: Mapped[str]

    due: Mapped[datetime | None] = mapped_column(index=True)
    changes: Mapped[int] = mapped_column(default=0)
    """Counts every new image or fact, so that a result overtaken by one is never published."""
    claimed_by: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(default=0)
    record: Mapped[RecordState] = mapped_column(default=RecordState.UNASKED, index=True)

    inputs: Mapped[str | None]
    """The model that last looked, and a digest of the images and features that it used."""
    displayed: Mapped[str | None]
    """A digest of what the last revision showed."""
    revision: Mapped[int] = mapped_column(default=0)
    first_revision: Mapped[int] = mapped_column(default=1)
    """Earlier ones were filed under another patient or order."""
    filed_under: Mapped[Header | None] = mapped_column(Json(Header))
    needs_flag: Mapped[bool] = mapped_column(default=False)
    triage: Mapped[Triage | None]
    malignancy: Mapped[float | None]

    # For the worklist page; `worklist.catch_up` fills them.
    listed: Mapped[int] = mapped_column(default=-1)
    read: Mapped[bool | None]
    marked_read: Mapped[int | None]
    """The revision that someone marked as read on the page."""
    place: Mapped[float | None]
    search: Mapped[str | None]


class Image(Base):
    """Any DICOM object of a study. Only one that can fill a view has a file."""

    __tablename__ = "images"

    sop_uid: Mapped[str] = mapped_column(primary_key=True)
    study_uid: Mapped[str] = mapped_column(ForeignKey(Study.uid), index=True)
    header: Mapped[Header] = mapped_column(Json(Header))
    file: Mapped[str | None] = mapped_column(index=True)
    """In the spool: the original, or its kept stand-in once that is freed."""
    digest: Mapped[str]
    sender: Mapped[str]
    received: Mapped[datetime]


class Rejection(Base):
    """A rejection note may come before the image that it withdraws."""

    __tablename__ = "rejections"

    sop_uid: Mapped[str] = mapped_column(primary_key=True)


class Revision(Base):
    """A result, with all that made it."""

    __tablename__ = "revisions"
    __table_args__ = (UniqueConstraint("study_uid", "number"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    study_uid: Mapped[str] = mapped_column(ForeignKey(Study.uid))
    number: Mapped[int]
    created: Mapped[datetime] = mapped_column(index=True)
    latency_s: Mapped[float]
    """From the study's last image."""
    model: Mapped[str]
    result: Mapped[Result] = mapped_column(Json(Result))
    images: Mapped[dict[str, str]] = mapped_column(Json(dict[str, str]))
    """The scored images' digests, by SOP UID."""
    facts: Mapped[list[Fact]] = mapped_column(Json(list[Fact]), deferred=True)
    """Her facts from before the exam, as they stood then."""
    heat: Mapped[dict[str, str]] = mapped_column(Json(dict[str, str]), deferred=True)
    """By SOP UID, as PNG in base 64."""


class ShadowResult(Base):
    __tablename__ = "shadow_results"

    model: Mapped[str] = mapped_column(primary_key=True)
    study_uid: Mapped[str] = mapped_column(ForeignKey(Study.uid), primary_key=True)
    triage: Mapped[Triage]
    malignancy: Mapped[float | None]
    created: Mapped[datetime]


class DeliveryState(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    FAILED = "failed"
    SUPERSEDED = "superseded"


class Delivery(Base):
    __tablename__ = "deliveries"
    __table_args__ = (
        UniqueConstraint("study_uid", "destination", "revision", "format"),
        Index(None, "state", "destination", "due"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    study_uid: Mapped[str] = mapped_column(ForeignKey(Study.uid))
    revision: Mapped[int]
    destination: Mapped[str]
    format: Mapped[str]
    identifier: Mapped[str]
    """The SOP UID, or MSH-10."""
    reference: Mapped[Reference | None] = mapped_column(Json(Reference))
    content: Mapped[bytes | None] = mapped_column(deferred=True)
    """Freed with the study's originals."""
    state: Mapped[DeliveryState] = mapped_column(default=DeliveryState.PENDING)
    queued: Mapped[datetime] = mapped_column(default=now)
    due: Mapped[datetime] = mapped_column(default=now)
    attempts: Mapped[int] = mapped_column(default=0)
    claimed_by: Mapped[str | None]
    error: Mapped[str | None]
    sent: Mapped[datetime | None]


class Identity(Base):
    """One patient ID. A woman with several has her facts filed under each."""

    __tablename__ = "identities"
    __table_args__ = (UniqueConstraint("patient_id", "issuer"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    patient_id: Mapped[str]
    issuer: Mapped[str]
    birth_date: Mapped[date | None]
    successor: Mapped[int | None] = mapped_column(ForeignKey("identities.id"), index=True)
    """The identity that a merge or a change retired this one into."""
    reusable: Mapped[bool] = mapped_column(default=False)
    """Retired by a change, so it may yet be given to another woman."""


class StoredFact(Base):
    __tablename__ = "facts"

    identity: Mapped[int] = mapped_column(ForeignKey(Identity.id), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    fact: Mapped[Fact | None] = mapped_column(Json(Fact))
    """`None` marks a deletion, so that a late copy of the fact stays deleted."""
    issued: Mapped[datetime]


class StoredOrder(Base):
    __tablename__ = "orders"

    identity: Mapped[int] = mapped_column(ForeignKey(Identity.id), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    accession: Mapped[str] = mapped_column(default="")
    study_uid: Mapped[str] = mapped_column(default="")
    priority: Mapped[str] = mapped_column(default="")
    procedure_code: Mapped[str] = mapped_column(default="")
    procedure_text: Mapped[str] = mapped_column(default="")
    placer_number: Mapped[str] = mapped_column(default="")
    filler_number: Mapped[str] = mapped_column(default="")
    signed: Mapped[bool] = mapped_column(default=False)


class SeenMessage(Base):
    __tablename__ = "messages"

    key: Mapped[str] = mapped_column(primary_key=True)
    received: Mapped[datetime] = mapped_column(default=now, index=True)


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    TOO_FEW = "too few cancers to tell"


class Model(Base):
    __tablename__ = "models"

    id: Mapped[str] = mapped_column(primary_key=True)
    added: Mapped[datetime] = mapped_column(default=now)
    demo: Mapped[bool]
    shadow: Mapped[bool] = mapped_column(default=False)
    verdict: Mapped[Verdict | None]
    """Of its comparison in `retrain`; a bundle added by hand has none."""


class Activation(Base):
    """The newest names the active model, and a rollback removes it."""

    __tablename__ = "activations"

    id: Mapped[int] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(ForeignKey(Model.id))


class AlertKind(StrEnum):
    LATE_PRIORITY = "late-priority"
    STUDY_FAILED = "study-failed"
    MODEL = "model"
    RETRAINING = "retraining"
    DRIFT = "drift"
    """Its subject is a device, which gets no `low` until the alert is cleared."""
    SILENCE = "silence"


class Alert(Base):
    __tablename__ = "alerts"

    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[AlertKind]
    subject: Mapped[str]
    message: Mapped[str]
    raised: Mapped[datetime] = mapped_column(default=now)
    cleared: Mapped[datetime | None] = mapped_column(index=True)


class Event(Base):
    """The audit trail of what people and peers did."""

    __tablename__ = "events"

    id: Mapped[int] = mapped_column(primary_key=True)
    time: Mapped[datetime] = mapped_column(default=now)
    actor: Mapped[str]
    action: Mapped[str]
    subject: Mapped[str] = mapped_column(index=True)


class Heartbeat(Base):
    __tablename__ = "nodes"

    name: Mapped[str] = mapped_column(primary_key=True)
    seen: Mapped[datetime]


class Observation(Base):
    """What one screening exam showed of its device, for the drift plots."""

    __tablename__ = "observations"
    __table_args__ = (Index(None, "device", "id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    device: Mapped[str]
    time: Mapped[datetime] = mapped_column(default=now)
    values: Mapped[dict[str, float]] = mapped_column(Json(dict[str, float]))


class StoredWatch(Base):
    """The state of one drift test."""

    __tablename__ = "watches"

    device: Mapped[str] = mapped_column(primary_key=True)
    measure: Mapped[str] = mapped_column(primary_key=True)
    context: Mapped[str]
    """The model or framing that the baseline was measured under."""
    baseline: Mapped[bytes]
    """Sorted float64."""
    rise: Mapped[float]
    fall: Mapped[float]


class StoredFinding(Base):
    """A read, a biopsy or a date of follow-up, from a registry or RIS export."""

    __tablename__ = "findings"

    patient_id: Mapped[str] = mapped_column(primary_key=True)
    issuer: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    finding: Mapped[Finding] = mapped_column(Json(Finding))


class Registry(Base):
    """The newest row says up to which day every cancer is known."""

    __tablename__ = "registry"

    id: Mapped[int] = mapped_column(primary_key=True)
    complete_until: Mapped[date]


class Import(Base):
    """A study that `fourview import` has asked the PACS for."""

    __tablename__ = "imports"

    study_uid: Mapped[str] = mapped_column(primary_key=True)
    pulled: Mapped[bool] = mapped_column(default=False)
