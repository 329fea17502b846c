"""The kinds of DICOM report, and the records that name one."""

from dataclasses import dataclass
from enum import StrEnum

from pydicom import uid


class Format(StrEnum):
    CAD_SR = "cad-sr"
    TID1500 = "tid1500"
    KEY_IMAGE = "key-image"

    @property
    def sop_class(self) -> uid.UID:
        return _CLASSES[self]


_CLASSES = {
    Format.CAD_SR: uid.MammographyCADSRStorage,
    Format.TID1500: uid.Comprehensive3DSRStorage,
    Format.KEY_IMAGE: uid.SecondaryCaptureImageStorage,
}


@dataclass(frozen=True)
class Reference:
    """A report's identifiers: all that a revision needs to cite it."""

    sop_class_uid: str
    sop_uid: str
    series_uid: str


@dataclass(frozen=True)
class Report:
    reference: Reference
    content: bytes
    """A DICOM file (PS3.10) in Explicit VR Little Endian."""
