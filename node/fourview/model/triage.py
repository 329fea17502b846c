"""The rules that turn an exam's score into a category."""

import re
from collections.abc import Collection, Iterable

from pydantic import Field

from fourview.clinical.record import ClinicalRecord
from fourview.imaging.anatomy import Side
from fourview.imaging.header import Header
from fourview.imaging.views import Selection
from fourview.model.manifest import Manifest
from fourview.model.result import Triage
from fourview.settings import Settings

LEAST_CANCERS = 59
"""With fewer, the threshold's 95% bound on missed cancers is over 5%."""
LEAST_DEVICE_EXAMS = 100

_HISTORY = {
    "symptoms": "the patient has symptoms",
    "past_breast_cancer": "the patient has had breast cancer",
    "implants": "the patient has implants",
    "diagnostic": "this is a diagnostic or recall exam",
}


class TriageSettings(Settings):
    priority_share: float = Field(default=0.95, gt=0, lt=1)
    """`priority` is a score above that of this share of held-out cancer-free exams."""
    diagnostic_codes: tuple[str, ...] = ("77061", "77062", "77065", "77066", "G0204", "G0206")
    diagnostic_words: tuple[str, ...] = (
        *("diag", "dx", "recall", "callback", "call back", "call-back", "additional view"),
        *("workup", "work-up", "work up", "symptom", "assessment", "lump", "palpable"),
    )
    """A description is diagnostic when one of its words starts so, in any letter case."""

    def is_diagnostic(self, codes: Iterable[str], descriptions: Iterable[str]) -> bool:
        known = {code.upper() for code in self.diagnostic_codes}
        text = "\n".join(descriptions)
        return any(code.upper() in known for code in codes) or any(
            re.search(rf"(?<![^\W_]){re.escape(word)}", text, re.IGNORECASE)
            for word in self.diagnostic_words
        )

    def shows_diagnostic(self, header: Header) -> bool:
        return self.is_diagnostic(header.procedure_codes, header.descriptions)


def categorise(score: float, manifest: Manifest, settings: TriageSettings) -> Triage:
    """The category by score alone."""
    if score > manifest.thresholds.priority(settings.priority_share):
        return Triage.PRIORITY
    low = manifest.thresholds.low
    return Triage.LOW if low is not None and score < low else Triage.ROUTINE


def objections_to_low(
    selection: Selection,
    record: ClinicalRecord,
    manifest: Manifest,
    settings: TriageSettings,
    held_devices: Collection[str],
) -> list[str]:
    """Why this exam may not be called `low`, whatever its score."""
    images, features = selection.images, [record.of(side) for side in Side]
    devices = {image.device.name for image in images}
    found = {name for name in _HISTORY for known in features if known.get(name, 0) != 0}
    if any(header.implant or header.implant_displaced for header in selection.headers):
        found.add("implants")
    if any(map(settings.shows_diagnostic, selection.headers)):
        found.add("diagnostic")
    sexes = {image.patient.sex for image in images} | {known.get("sex") for known in features}
    objections = {
        "a view is missing": bool(selection.missing),
        "tissue or tomosynthesis was not scored": any(s.shows_tissue for s in selection.skipped)
        or any(image.synthetic for image in images),
        **{sentence: name in found for name, sentence in _HISTORY.items()},
        "the patient is a man": "M" in sexes,
        "the clinical record could not be checked": record.gap is not None,
        "the device is unnamed": "" in devices,
        "the model has seen too few exams from this device": any(
            manifest.devices.get(name, 0) < LEAST_DEVICE_EXAMS for name in devices - {""}
        ),
        "the device has a drift alarm": not devices.isdisjoint(held_devices),
    }
    return [sentence for sentence, holds in objections.items() if holds]
