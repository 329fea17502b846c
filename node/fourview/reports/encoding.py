"""DICOM attributes to bytes: Explicit VR Little Endian, with text in UTF-8.

pydicom encodes every element, and an item is then simply its bytes. A tree of `Dataset`s costs
several times as much to build and walk, and reports are written while a radiologist waits.
"""

from collections.abc import Mapping
from typing import NewType

from pydicom import config
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.dataset import FileMetaDataset
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element, write_file_meta_info
from pydicom.tag import ItemTag, Tag
from pydicom.uid import UID, ExplicitVRLittleEndian

Item = NewType("Item", bytes)
"""One encoded item of a sequence."""

Attributes = Mapping[str, object]
"""By DICOM keyword. A sequence is a list of `Item`; `None` leaves the attribute out."""

_UTF8 = "ISO_IR 192"


def item(**attributes: object) -> Item:
    body = _elements(attributes)
    head = _buffer()
    head.write_tag(ItemTag)
    head.write_UL(len(body))
    return Item(head.getvalue() + body)


def part10(attributes: Attributes) -> bytes:
    """A whole file, with its preamble and file meta information (PS3.10 section 7)."""
    meta = FileMetaDataset()
    meta.MediaStorageSOPClassUID = UID(str(attributes["SOPClassUID"]))
    meta.MediaStorageSOPInstanceUID = UID(str(attributes["SOPInstanceUID"]))
    meta.TransferSyntaxUID = ExplicitVRLittleEndian
    head = _buffer()
    head.write(bytes(128) + b"DICM")
    write_file_meta_info(head, meta)
    return head.getvalue() + _elements({**attributes, "SpecificCharacterSet": _UTF8})


def _elements(attributes: Attributes) -> bytes:
    buffer = _buffer()
    values = {Tag(keyword): value for keyword, value in attributes.items() if value is not None}
    for tag in sorted(values, key=int):
        value, vr = values[tag], dictionary_VR(tag)[:2]  # Of "OB or OW", our pixels are OB.
        element: DataElement | RawDataElement
        if vr == "SQ" and isinstance(value, list):
            items = b"".join(value)
            element = RawDataElement(tag, vr, len(items), items, 0, False, True)
        else:
            # A study's own identifiers must be repeated even where they break their VR.
            element = DataElement(tag, vr, value, validation_mode=config.IGNORE)
        write_data_element(buffer, element, _UTF8)
    return buffer.getvalue()


def _buffer() -> DicomBytesIO:
    buffer = DicomBytesIO()
    buffer.is_little_endian, buffer.is_implicit_VR = True, False
    return buffer
