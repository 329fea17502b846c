from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest

from fourview.imaging.anatomy import View
from fourview.imaging.eligibility import FOR_PROCESSING, TOMOSYNTHESIS
from tests.support.images import header, view_code

CC = "399162004"
pytestmark = pytest.mark.filterwarnings("ignore:::pydicom")


def typed(*values):
    return {"ImageType": ["DERIVED", "PRIMARY", *values]}


def coded(*values, **options):
    return {"ViewPosition": None, "ViewCodeSequence": view_code(*values, **options)}


def positioned(position):
    return {"ViewPosition": position, "ViewCodeSequence": None}


MODIFIERS = {
    "spot compression": "399055006 R-102D7",
    "magnification": "399163009 R-102D6",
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
    "unknown view modifier": "X1",
}
SHOWS_TISSUE = [
    *((reason, coded(CC, code)) for reason, codes in MODIFIERS.items() for code in codes.split()),
    *((f"non-standard view {name}", positioned(name)) for name in ("ML", "LM", "XCCL", "FB")),
    ("non-standard view ML", coded("399260004")),
    ("non-standard view XCCL", coded("Y-X1770", scheme="SNM3")),
    ("non-standard view XCCL", coded("399192008") | {"ViewPosition": "CC"}),
    ("non-standard view SPECIMEN", coded("G-8310")),
    ("non-standard view code 42", coded("42")),
    ("spot compression, magnification", coded(CC, "399055006", "399163009")),
    ("magnification", {"EstimatedRadiographicMagnificationFactor": 1.8}),
    ("no view in the header", positioned(None)),
    ("ViewPosition contradicts the view code", {"ViewPosition": "MLO"}),
    ("no side in the header", {"ImageLaterality": None}),
    ("both breasts in one image", {"ImageLaterality": "B"}),
    ("tomosynthesis", {"SOPClassUID": TOMOSYNTHESIS}),
    ("tomosynthesis", {"SOPClassUID": "1.2.840.10008.5.1.4.1.1.13.1.4"}),
    ("tomosynthesis", {"NumberOfFrames": 60}),
    ("tomosynthesis", typed("TOMO_PROJ")),
    *(("biopsy image", typed(value)) for value in ("STEREO_SCOUT", "PREFIRE", "POSTMARKER")),
    ("contrast image", typed("POST_CONTRAST")),
    ("contrast image", typed("", "SUBTRACTION")),
    ("contrast image", {"ContrastBolusAgent": "Iodine"}),
    ("not a mammogram", {"SOPClassUID": "1.2.840.10008.5.1.4.1.1.7"}),
]
SHOWS_NONE = [
    ("Fourview's own output", {"Manufacturer": "Fourview"}),
    ("quality control image", {"QualityControlImage": "YES"}),
    ("other modality (US)", {"Modality": "US"}),
    ("For Processing image", {"SOPClassUID": FOR_PROCESSING}),
    ("For Processing image", {"PresentationIntentType": "FOR PROCESSING"}),
]


@pytest.mark.parametrize(("reason", "attributes"), SHOWS_TISSUE + SHOWS_NONE)
def test_an_unsuitable_object_is_excluded_with_its_reason(reason, attributes):
    found = header(**attributes)
    assert (found.view, found.exclusion.reason) == (None, reason)
    assert found.exclusion.shows_tissue == ((reason, attributes) in SHOWS_TISSUE)


@pytest.mark.parametrize(
    ("view", "attributes"),
    [
        (View.LCC, coded(CC)),
        (View.LCC, coded("R-10242", scheme="SRT")),
        (View.LMLO, coded("399368009")),
        (View.LMLO, coded("R-10226", scheme="SNM3")),
        (View.LMLO, positioned("mlo ")),
        (View.LMLO, positioned("LMLO")),
        (View.LMLO, positioned("MLOID")),
        (View.RCC, {"ImageLaterality": None, "Laterality": "R"}),
        (View.LCC, {"Modality": None}),
        (View.LCC, {"SOPClassUID": "1.2.840.10008.5.1.4.1.1.1"}),
        (View.LCC, {"EstimatedRadiographicMagnificationFactor": 1.07}),
        (View.LCC, typed("TOMOSYNTHESIS", "GENERATED_2D")),
    ],
)
def test_the_view_is_read_from_whatever_states_it(view, attributes):
    assert header(**attributes).view == view


@pytest.mark.parametrize(
    ("attributes", "time"),
    [
        ({"AcquisitionDateTime": "20260304101112"}, (10, 11, 12)),
        ({"AcquisitionTime": "0945", "ContentTime": "1000"}, (9, 45)),
        ({"AcquisitionTime": None, "ContentTime": "1000"}, (10, 0)),
        ({"AcquisitionTime": "2599"}, (9, 30)),
        ({"AcquisitionTime": None, "StudyTime": None}, (0, 0)),
    ],
)
def test_the_most_specific_valid_time_counts(attributes, time):
    assert header(**attributes).acquired == datetime(2026, 3, 4, *time)


def test_a_stated_offset_moves_the_time_to_the_sites_clock():
    found = header(TimezoneOffsetFromUTC="-0530")
    assert found.acquired_in(ZoneInfo("UTC")) == datetime(2026, 3, 4, 15, 0)


@pytest.mark.parametrize(
    ("born", "parsed", "age"),
    [("19700304", date(1970, 3, 4), 56), ("19700305", date(1970, 3, 5), 55), ("0" * 8, None, 61)],
)
def test_age_comes_from_the_birth_date_before_the_stated_age(born, parsed, age):
    found = header(PatientBirthDate=born, PatientAge="061Y")
    assert (found.patient.birth_date, found.age_years) == (parsed, age)
