"""Other people's judgement of our reports, and a reader of their numbers that shares no code."""

import re
import subprocess
from pathlib import Path

import pytest
from pydicom import dcmread

from tests.support.machine import not_installed, program

_PIXELMED_JAR = Path("/usr/share/java/pixelmed.jar")
_SOURCE = Path(__file__).with_name("ValidateTemplates.java")
_JAVA_OPTIONS = [
    *(f"-Djdk.xml.xpath{limit}Limit=0" for limit in ("ExprOp", "ExprGrp", "TotalOp")),
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
]
_SIDES = {"80248007": "left", "7771000": "left", "73056007": "right", "24028007": "right"}
_DENSITIES = {"129716005": "A", "129717001": "B", "129718006": "C", "129719003": "D"}


def assert_valid(paths):
    """dciodvfy finds no error in any file, and dsrdump reads each SR with no complaint."""
    assert paths, "no file to validate"
    for path in paths:
        verified = _run(program("dciodvfy"), path)
        errors = [line for line in verified.stderr.splitlines() if line.startswith("Error")]
        assert (verified.returncode, errors) == (0, []), f"dciodvfy {path}:\n{verified.stderr}"
        if _is_sr(path):
            dumped = _run(program("dsrdump"), path)
            complaints = [line for line in dumped.stderr.splitlines() if not _harmless(line)]
            assert (dumped.returncode, complaints) == (0, []), f"dsrdump {path}:\n{dumped.stderr}"


def template_errors(paths):
    """By path, PixelMed's errors for each SR among the files, without its one false alarm.

    It is slow to start: call it once.
    """
    reports = [path for path in paths if _is_sr(path)]
    assert reports, "no Structured Report to validate"
    program("javac")  # Running a source file needs the JDK.
    if not _PIXELMED_JAR.exists():
        not_installed("PixelMed")
    run = _run(program("java"), *_JAVA_OPTIONS, "-cp", _PIXELMED_JAR, _SOURCE, *reports)
    assert run.returncode == 0, run.stderr
    outputs = run.stdout.split("\f")[:-1]
    return {path: _errors(output) for path, output in zip(reports, outputs, strict=True)}


def numbers(dataset):
    """What either SR says, under the keys of `--json` and with probabilities from 0 to 1.

    `left` and `right` are dicts of `malignancy` and `abnormality`. What is absent is `None`.
    """
    found = dict.fromkeys(["triage", "malignancy", "left", "right", "risk", "density"])
    found |= {"prevalence": None, "model": None}
    for item, parent in walk(dataset):
        match name(item), item.get("ValueType"):
            case "TRIAGE", "CODE":
                found["triage"] = value(item).lower()
            case "129715009", "CODE":
                found["density"] = _DENSITIES[value(item)]
            case "111003" | "121015", "TEXT":
                found["model"] = item.TextValue
            case (("EXAM_MALIGNANCY" | "PREVALENCE") as key, "NUM"):
                found[key.lower().removeprefix("exam_")] = _probability(item)
            case (("MALIGNANCY" | "ABNORMALITY") as key, "NUM"):
                side = _side(item) or _side(parent)
                found[side] = found[side] or {"malignancy": None, "abnormality": None}
                found[side][key.lower()] = _probability(item)
            case key, "NUM":
                found["risk"] = [*(found["risk"] or []), _probability(item)]
                assert key == f"RISK_{len(found['risk'])}Y"
    return found


def walk(parent):
    """Every content item below `parent`, in document order, each with its own parent."""
    for item in parent.get("ContentSequence", []):
        yield item, parent
        yield from walk(item)


def name(item):
    return item.ConceptNameCodeSequence[0].CodeValue if "ConceptNameCodeSequence" in item else None


def value(item):
    return item.ConceptCodeSequence[0].CodeValue


def _side(parent):
    return next((_SIDES[value(i)] for i, _ in walk(parent) if name(i) == "272741003"), None)


def _probability(item):
    measured = item.MeasuredValueSequence[0]
    assert measured.MeasurementUnitsCodeSequence[0].CodeValue == "%"
    assert float(measured.NumericValue) == pytest.approx(measured.FloatingPointValue, rel=1e-3)
    return measured.FloatingPointValue / 100


def _run(*command):
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=600)


def _is_sr(path):
    return dcmread(path, stop_before_pixels=True).Modality == "SR"


def _harmless(line):
    """dsrdump's notices about checks that it lacks."""
    return "template constraints not yet supported" in line or "VR checker does not support" in line


def _errors(output):
    milestones = ("Found Root Template", "IOD validation complete")
    errors = [f"PixelMed never said: {text}" for text in milestones if text not in output]
    lines = re.findall(r"^Error.*|.*illegal relationship.*", output, re.MULTILINE)
    # Its TID 4007 asks for a relationship that the IOD forbids there, and dsrdump rejects.
    false_alarm = re.compile(r"Error: Template 4007 .*expected CONTAINS - found HAS PROPERTIES")
    return errors + [line for line in lines if not false_alarm.match(line)]
