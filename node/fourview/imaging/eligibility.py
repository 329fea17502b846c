"""Whether a DICOM object is a standard screening view, from its header alone.

Codes are those of PS3.16 CID 4014 and 4015. They are matched by value, since old equipment
labels SRT codes SNM3.
"""

from dataclasses import dataclass

from pydicom import Dataset, uid

from fourview import PRODUCT
from fourview.imaging.anatomy import Side, View
from fourview.imaging.attributes import items, number, term, text, texts

FOR_PRESENTATION = uid.DigitalMammographyXRayImageStorageForPresentation
FOR_PROCESSING = uid.DigitalMammographyXRayImageStorageForProcessing
TOMOSYNTHESIS = uid.BreastTomosynthesisImageStorage
_PROJECTIONS = {
    uid.BreastProjectionXRayImageStorageForPresentation,
    uid.BreastProjectionXRayImageStorageForProcessing,
}
MAMMOGRAM_CLASSES = (
    FOR_PRESENTATION,
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
)
"""The classes whose objects can fill a view. Older mammography units use CR and DX."""

MAX_PIXELS = 100_000_000
"""Per image. The largest detectors give about 33 million."""


def _by_code(codes: dict[str, str]) -> dict[str, str]:
    return {code: meaning for meaning, values in codes.items() for code in values.split()}


_VIEWS = _by_code(
    {
        "CC": "399162004 R-10242",
        "MLO": "399368009 R-10226",
        "ML": "399260004 R-10224",
        "LM": "399352003 R-10228",
        "LMO": "399099002 R-10230",
        "XCCL": "399192008 R-1024A Y-X1770",
        "XCCM": "399101009 R-1024B Y-X1771",
        "FB": "399196006 R-10244",
        "SIO": "399188001 R-102D0",
        "ISO": "441555000 R-40AAA",
        "SPECIMEN": "127457009 G-8310",
    }
)
_DISPLACED = "implant displaced"
_MODIFIERS = _by_code(
    {
        "spot compression": "399055006 R-102D7",
        "magnification": "399163009 R-102D6",
        _DISPLACED: "399209000 R-102D5",
        "rolled lateral": "399197002 R-102D3",
        "rolled medial": "399226006 R-102D4",
        "rolled inferior": "414493004 R-102CA",
        "rolled superior": "415670009 R-102C9",
        "cleavage": "399161006 R-102D2",
        "axillary tail": "399011000 R-102D1",
        "tangential": "399110001 R-102C2",
        "nipple in profile": "442581004 R-40AB3",
        "anterior compression": "441752004 P2-00161",
        "infra-mammary fold": "442593008 R-40ABE",
        "axillary tissue": "442580003 R-40AB2",
    }
)
_BIOPSY = ("STEREO", "PREFIRE", "POSTFIRE", "POSTBIOPSY", "POSTMARKER")
_CONTRAST = {"PRE_CONTRAST", "POST_CONTRAST", "ADDITION", "SUBTRACTION"}
_MAGNIFIED_FROM = 1.3  # Contact views reach about 1.1, and magnification stands start at 1.5.


@dataclass(frozen=True)
class Exclusion:
    """Why an object can never fill a view."""

    reason: str
    shows_tissue: bool = False
    """A radiologist would read it, so it may hold a finding that the scored views do not."""
    raw: bool = False


def classify(dataset: Dataset) -> View | Exclusion:
    """The standard view that this object can fill, or why it fills none."""
    if exclusion := _wrong_kind(dataset):
        return exclusion
    if others := [name for name in _modifiers(dataset) if name != _DISPLACED]:
        return Exclusion(", ".join(others), shows_tissue=True)
    if (number(dataset, "EstimatedRadiographicMagnificationFactor") or 1) >= _MAGNIFIED_FROM:
        return Exclusion("magnification", shows_tissue=True)
    projections = _projections(dataset)
    if not projections:
        return Exclusion("no view in the header", shows_tissue=True)
    if unusual := projections - {"CC", "MLO"}:
        return Exclusion(f"non-standard view {min(unusual)}", shows_tissue=True)
    if len(projections) > 1:
        return Exclusion("ViewPosition contradicts the view code", shows_tissue=True)
    side = term(dataset, "ImageLaterality") or term(dataset, "Laterality")
    if side not in list(Side):
        reason = "both breasts in one image" if side == "B" else "no side in the header"
        return Exclusion(reason, shows_tissue=True)
    return View(side + projections.pop())


def is_synthetic(dataset: Dataset) -> bool:
    """A 2D image computed from tomosynthesis. Older ones say so only in their description."""
    description = term(dataset, "SeriesDescription")
    return "GENERATED_2D" in _image_type(dataset) or any(
        name in description for name in ("C-VIEW", "INTELLIGENT 2D", "V-PREVIEW", "INSIGHT 2D")
    )


def is_implant_displaced(dataset: Dataset) -> bool:
    return _DISPLACED in _modifiers(dataset) or term(dataset, "ViewPosition").endswith("ID")


def _wrong_kind(dataset: Dataset) -> Exclusion | None:
    sop_class, modality = text(dataset, "SOPClassUID"), term(dataset, "Modality")
    image_type = _image_type(dataset)
    if text(dataset, "Manufacturer") == PRODUCT:
        return Exclusion("Fourview's own output")
    if term(dataset, "QualityControlImage") == "YES":
        return Exclusion("quality control image")
    if (
        sop_class in {TOMOSYNTHESIS, *_PROJECTIONS}
        or (modality == "MG" and (number(dataset, "NumberOfFrames") or 1) > 1)
        or (any(value.startswith("TOMO") for value in image_type) and not is_synthetic(dataset))
    ):
        return Exclusion("tomosynthesis", shows_tissue=True)
    if modality != "MG" and (modality or sop_class not in {FOR_PRESENTATION, FOR_PROCESSING}):
        return Exclusion(f"other modality ({modality[:16] or 'none stated'})")
    if sop_class == FOR_PROCESSING or term(dataset, "PresentationIntentType") == "FOR PROCESSING":
        return Exclusion("For Processing image", raw=True)
    if sop_class not in MAMMOGRAM_CLASSES:
        return Exclusion("not a mammogram", shows_tissue=number(dataset, "Rows") is not None)
    if any(value.startswith(_BIOPSY) for value in image_type):
        return Exclusion("biopsy image", shows_tissue=True)
    if _CONTRAST & image_type or term(dataset, "ContrastBolusAgent") not in {"", "NONE", "NO"}:
        return Exclusion("contrast image", shows_tissue=True)
    return None


def _image_type(dataset: Dataset) -> set[str]:
    return {value.upper() for value in texts(dataset, "ImageType")[2:]}


def _modifiers(dataset: Dataset) -> list[str]:
    return [
        _MODIFIERS.get(term(modifier, "CodeValue"), "unknown view modifier")
        for view in items(dataset, "ViewCodeSequence")
        for modifier in items(view, "ViewModifierCodeSequence")
    ]


def _projections(dataset: Dataset) -> set[str]:
    """What the view code and ViewPosition say: one projection, if they agree."""
    codes = {term(view, "CodeValue") for view in items(dataset, "ViewCodeSequence")} - {""}
    position = term(dataset, "ViewPosition")[:16].removesuffix("ID").strip()
    if position in list(View):
        position = View(position).projection
    known = {_VIEWS[code] for code in codes if code in _VIEWS}
    return (known | {position}) - {""} or {f"code {code[:16]}" for code in codes}
