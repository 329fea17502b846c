"""Every kind of report, before DCMTK, dicom3tools and PixelMed."""

import pytest
from pydicom import dcmread

from fourview.imaging.header import read_header
from fourview.imaging.views import choose_views
from fourview.reports.documents import write_report
from fourview.reports.formats import Format
from tests.support.machine import real_data
from tests.support.reported import CREATED, cases, positive, refused, written
from tests.support.validators import assert_valid, name, template_errors, walk

CASES = cases()


def save(folder, label, result, selection, *, revised=False, marks=True):
    paths = []
    for format in Format:
        options = {"created": CREATED, "marks": marks}
        report = write_report(format, result, selection, **options)
        if revised:
            options |= {"revision": 2, "predecessor": report.reference}
            report = write_report(format, result, selection, **options)
        paths.append(folder / f"{label}.{format}.dcm")
        paths[-1].write_bytes(report.content)
    return paths


@pytest.mark.parametrize("case", CASES)
def test_objects_are_valid(case, tmp_path):
    assert_valid(save(tmp_path, case, *CASES[case]))


def test_revisions_without_marks_are_valid(tmp_path):
    assert_valid(save(tmp_path, "revised", *CASES["positive"], revised=True, marks=False))


@pytest.mark.parametrize(
    ("file", "score"), [("ge-senographe-rmlo.dcm", positive), ("stereo-biopsy-view.dcm", refused)]
)
def test_reports_on_vendors_images_are_valid(file, score, tmp_path):
    path = real_data("dicom/vendor") / file
    selection = choose_views([read_header(path)])
    paths = save(tmp_path, "vendor", score(selection), selection)
    assert_valid(paths)
    source = dcmread(path, stop_before_pixels=True)
    for keyword in ("PatientID", "IssuerOfPatientID", "StudyInstanceUID", "AccessionNumber"):
        assert {dcmread(each).get(keyword) for each in paths} == {source.get(keyword) or None}


def test_templates_are_followed_and_a_broken_one_is_caught(tmp_path):
    paths = save(tmp_path, "revised", *CASES["positive"], revised=True, marks=False)
    for case in ("crowded", "bare", "partial", "one-sided", "refused-tomosynthesis"):
        paths += save(tmp_path, case, *CASES[case])
    broken = written(Format.CAD_SR, *CASES["positive"], marks=True)
    centre, finding = next(pair for pair in walk(broken) if name(pair[0]) == "111010")
    finding.ContentSequence.remove(centre)
    broken.save_as(tmp_path / "broken.dcm")

    errors = template_errors([*paths, tmp_path / "broken.dcm"])

    assert any(
        "Center" in line and "Missing" in line for line in errors.pop(tmp_path / "broken.dcm")
    )
    assert len(errors) == 12
    assert {path.name: lines for path, lines in errors.items() if lines} == {}


def test_broken_objects_are_caught(tmp_path):
    incomplete = written(Format.CAD_SR, *CASES["negative"])
    del incomplete.CompletionFlag
    illegal = written(Format.CAD_SR, *CASES["negative"])
    illegal.ContentSequence[2].ContentSequence[0].RelationshipType = "CONTAINS"
    for validator, dataset in {"dciodvfy": incomplete, "dsrdump": illegal}.items():
        dataset.save_as(tmp_path / "broken.dcm")
        with pytest.raises(AssertionError, match=validator):
            assert_valid([tmp_path / "broken.dcm"])
