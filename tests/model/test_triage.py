import pytest

from fourview.clinical.record import ClinicalRecord
from fourview.imaging.anatomy import Side, View
from fourview.imaging.eligibility import FOR_PROCESSING, TOMOSYNTHESIS
from fourview.imaging.views import choose_views
from fourview.model.manifest import Manifest, Thresholds
from fourview.model.triage import TriageSettings, categorise, objections_to_low
from fourview_trainer.phantom_dicom import snomed
from tests.support.images import header

DEVICE = "Fourview phantoms / Unit 1 / 1.0"
UNSCORED = "tissue or tomosynthesis was not scored"
DIAGNOSTIC = "this is a diagnostic or recall exam"
FEW = "the model has seen too few exams from this device"


def objections(views=View, extra=None, record=None, seen=100, held=(), **attributes):
    headers = [header(view, **attributes) for view in views] + ([header(**extra)] if extra else [])
    manifest = Manifest.model_construct(devices={DEVICE: seen})
    record = record or ClinicalRecord({"symptoms": 0.0, "family_history": 1.0})
    return objections_to_low(choose_views(headers), record, manifest, TriageSettings(), held)


@pytest.mark.parametrize(
    ("exam", "objection"),
    [
        ({"views": list(View)[:3]}, "a view is missing"),
        ({"extra": {"SOPClassUID": TOMOSYNTHESIS}}, UNSCORED),
        ({"extra": {"ViewPosition": "XCCL"}}, UNSCORED),
        ({"SeriesDescription": "C-View"}, UNSCORED),
        ({"StudyDescription": "MG_Diagnostic bilateral"}, DIAGNOSTIC),
        ({"ProcedureCodeSequence": [snomed("77066", "Mammography")]}, DIAGNOSTIC),
        ({"record": ClinicalRecord({"diagnostic": 1.0})}, DIAGNOSTIC),
        ({"record": ClinicalRecord({"symptoms": 1.0})}, "the patient has symptoms"),
        (
            {"record": ClinicalRecord(sided={Side.RIGHT: {"past_breast_cancer": 1.0}})},
            "the patient has had breast cancer",
        ),
        ({"record": ClinicalRecord({"implants": 1.0})}, "the patient has implants"),
        ({"BreastImplantPresent": "YES"}, "the patient has implants"),
        ({"PatientSex": "M"}, "the patient is a man"),
        ({"record": ClinicalRecord({"sex": "M"})}, "the patient is a man"),
        ({"record": ClinicalRecord(gap="down")}, "the clinical record could not be checked"),
        ({"Manufacturer": None, "ManufacturerModelName": None}, "the device is unnamed"),
        ({"seen": 99}, FEW),
        ({"SoftwareVersions": "2.0"}, FEW),
        ({"held": [DEVICE]}, "the device has a drift alarm"),
    ],
)
def test_each_objection_to_low(exam, objection):
    assert objections(**exam) == [objection]


@pytest.mark.parametrize("extra", [None, {"SOPClassUID": FOR_PROCESSING}, {"InstanceNumber": 9}])
def test_an_ordinary_exam_meets_none_even_with_a_raw_copy_or_a_retake(extra):
    assert objections(extra=extra) == []


@pytest.mark.parametrize(
    ("score", "low", "share", "category"),
    [
        (0.096, 0.01, 0.95, "priority"),
        (0.094, 0.01, 0.95, "routine"),
        (0.094, 0.01, 0.9, "priority"),
        (0.01, 0.01, 0.95, "routine"),
        (0.009, 0.01, 0.95, "low"),
        (0.0, None, 0.95, "routine"),
        (0.096, 0.5, 0.95, "priority"),
    ],
)
def test_the_category_by_score(score, low, share, category):
    thresholds = Thresholds(cancer_free=(0, 0.05, 0.1), low=low, cancers=60, normal_exams=9)
    manifest = Manifest.model_construct(thresholds=thresholds)
    assert categorise(score, manifest, TriageSettings(priority_share=share)) == category
