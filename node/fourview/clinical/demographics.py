"""The features that an image's own header gives."""

from dataclasses import replace

from fourview.clinical.record import ClinicalRecord
from fourview.imaging.header import Header


def with_header(record: ClinicalRecord, header: Header) -> ClinicalRecord:
    """The header's age wins, as it is the age at this exam. Either source can say "a man"."""
    features = dict(record.features)
    if header.age_years is not None:
        features["age"] = float(header.age_years)
    if header.patient.sex == "M" or (header.patient.sex == "F" and "sex" not in features):
        features["sex"] = header.patient.sex
    return replace(record, features=features)
