"""What codes mean: coding systems' spellings, feature names, and the codes of a breast read.

A key is a code as a feature name spells it, such as `loinc_2345_7` or `icd10_e10_9`.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

from fourview import OWN_SYSTEM
from fourview.clinical.factors import is_personal
from fourview.errors import PermanentError
from fourview.tables.cells import column_name

_OWN_RESULTS = f"{column_name(OWN_SYSTEM)}_"

_SYSTEMS = {
    "loinc": r"ln|loinc|httploincorg|216840111388361",
    "icd10": r"i10c?|i10cm|icd10(?!pcs)\w*|httphl7orgfhirsidicd10(cm)?|21684011138836(3|90)",
    "icd9": r"i9c?|i9cdx|i9cm|icd9(cm)?|httphl7orgfhirsidicd9cm|21684011138836103",
    "snomed": r"sct2?|snm|snomed(ct)?|httpsnomedinfosct|2168401113883696",
    "dcm": r"dcm|dicom",
    "local": r"l|local|",
}
_ICD10 = re.compile(r"[A-Z]\d[0-9A-Z](\.?[0-9A-Z]{1,4})?")
_LOINC = re.compile(r"\d{3,6}-\d")


def _keys(system: str, codes: str) -> tuple[str, ...]:
    return tuple(column_name(f"{system} {code}") for code in codes.split())


def _family(**systems: str) -> re.Pattern[str]:
    """Matches the codes, and for ICD all that lie below them."""
    return re.compile(
        "|".join(
            key if system.startswith("icd") else rf"{key}$"
            for system, codes in systems.items()
            for key in _keys(system, codes)
        )
    )


_MEASURES = {
    "age": _keys("loinc", "30525-0 21612-7") + _keys("dcm", "121033"),
    "sex": ("pid_sex", *_keys("loinc", "46098-0 76689-9")),
    "race": ("pid_race", *_keys("loinc", "32624-9")),
    "bmi": _keys("loinc", "39156-5"),
    "weight_kg": _keys("loinc", "29463-7 3141-9"),
    "height_cm": _keys("loinc", "8302-2 3137-7"),
    "menarche_age": _keys("loinc", "42798-9"),
    "menopause": _keys("dcm", "111539"),
    "menopause_age": _keys("loinc", "42802-9") + _keys("dcm", "111520"),
    "parity": _keys("loinc", "11977-6"),
    "first_birth_age": _keys("dcm", "111519"),
    "brca": _keys("loinc", "21636-6"),
    "prior_density": _keys("loinc", "89180-4") + _keys("snomed", "129715009"),
    "wbc": _keys("loinc", "6690-2 26464-8"),
    "tsh": _keys("loinc", "3016-3"),
    "haemoglobin": _keys("loinc", "718-7"),
    "platelets": _keys("loinc", "777-3 26515-7"),
}
MEASURES = {key: name for name, keys in _MEASURES.items() for key in keys}
"""The factor that an observation with this key gives a value for."""

_CANCER = {"icd10": "C50 D05 Z17 C79.81", "icd9": "174 175 233.0", "snomed": "254837009 109888004"}
_SYMPTOM = _family(
    icd10="N61 N63 N64.3 N64.4 N64.5",
    icd9="611.0 611.7",
    snomed="89164003 268951004 53430007 162164007 290113009 271955004 87386002",
)
_CONDITIONS: list[tuple[re.Pattern[str], str, float | str]] = [
    (_family(**_CANCER), "past_breast_cancer", 1.0),
    (
        _family(
            icd10="Z85.3 Z86.000 Z90.1",
            icd9="V10.3",
            snomed="415076002",
            dcm="111550 111421 111124",
        ),
        "past_breast_cancer",
        1.0,
    ),
    (_SYMPTOM, "symptoms", 1.0),
    (_family(icd10="Z98.82 Z45.81 T85.4", icd9="V43.82 996.54", dcm="111417"), "implants", 1.0),
    (
        _family(icd10="Z80.3", icd9="V16.3", snomed="429740004", dcm="111559 111560 111561"),
        "family_history",
        1.0,
    ),
    (_family(snomed="313376005"), "family_history", 0.0),
    (_family(icd10="Z80.41", icd9="V16.41"), "family_ovarian_cancer", 1.0),
    (_family(snomed="6660000 33889003", dcm="111420 111553"), "biopsies", 1.0),
    (_family(snomed="6660000 33889003", dcm="111553"), "atypia", 1.0),
    (_family(icd10="Z79.890", icd9="V07.4"), "hrt", 1.0),
    (_family(icd10="Z78.0", icd9="V49.81", dcm="111554"), "menopause", 1.0),
    (_family(icd10="Z15.01", icd9="V84.01", dcm="111556 111557"), "brca", 1.0),
    *(
        (_family(icd10=f"R92.3{grade}"), "prior_density", letter)
        for grade, letter in enumerate("abcd", 1)
    ),
]
_INDICATION = _family(
    icd10=f"{_CANCER['icd10']} R92.0 R92.1 R92.8",
    icd9=f"{_CANCER['icd9']} 793.8",
    snomed=_CANCER["snomed"],
)
_READ = _family(
    icd10=f"{_CANCER['icd10']} R92 N60 N63 D24 D48.6",
    icd9=f"{_CANCER['icd9']} 793.8 610 611.72 217",
    loinc="72018-2 89180-4",
    snomed=f"{_CANCER['snomed']} 397138000 397140005 397141009 397143007 397144001 397145000"
    " 129715009 129788004 89164003 6660000 33889003",
    dcm="111005 111006",
)
_NEVER = _family(
    # Reports; then names, birth date, address, telephone and identifiers.
    loinc="24606-6 18748-4 22637-3 11526-1"
    " 54125-0 45392-8 45394-4 21112-8 56799-0 42077-8 45396-9 46106-1 76435-7",
    dcm="113014",
)


@lru_cache(maxsize=65536)
def key_of(system: str, code: str) -> str:
    """Without a system, a code that has LOINC's or dotted ICD-10's shape is taken as such."""
    spelled, code = re.sub(r"[\W_]", "", system.casefold()), code.strip().upper()
    if not column_name(code):
        return ""
    name = next((name for name, form in _SYSTEMS.items() if re.fullmatch(form, spelled)), spelled)
    if not spelled and _LOINC.fullmatch(code):
        name = "loinc"
    elif not spelled and "." in code and _ICD10.fullmatch(code):
        name = "icd10"
    if name in ("icd10", "icd9") and "." not in code:
        stem = 4 if name == "icd9" and code.startswith("E") else 3
        code = f"{code[:stem]}.{code[stem:]}"
    return column_name(f"{name} {code}")


def is_icd10(code: str) -> bool:
    return _ICD10.fullmatch(code.strip().upper()) is not None


@lru_cache(maxsize=65536)
def implied_by(key: str) -> tuple[tuple[str, float | str], ...]:
    """The factors that having this condition sets."""
    return tuple((name, value) for family, name, value in _CONDITIONS if family.match(key))


def is_read(key: str) -> bool:
    """Whether a breast read or its pathology could be the source of this code."""
    return _READ.match(key) is not None


def is_indication(key: str) -> bool:
    """Whether an exam ordered for this is more than screening."""
    return bool(_SYMPTOM.match(key) or _INDICATION.match(key))


@lru_cache(maxsize=65536)
def is_barred(key: str) -> bool:
    """Our own results, reports and identifiers, which no mapping can turn into features."""
    return key.startswith(_OWN_RESULTS) or _NEVER.match(key) is not None


def site_key(spelling: str) -> str:
    """The key of `SYSTEM:CODE`; for a bare code, `*` and the code without its punctuation."""
    system, colon, code = spelling.rpartition(":")
    return key_of(system, code) if colon else bare_key(code)


def bare_key(code: str) -> str:
    return "*" + code.strip().casefold().replace(".", "")


def check_codes(codes: Mapping[str, str]) -> dict[str, str]:
    """A site's map from codes to feature names, or a PermanentError that names the bad entry."""
    seen: dict[str, str] = {}
    for spelling, name in codes.items():
        key = site_key(spelling)
        if key in ("", "*"):
            fault = "has no code; write SYSTEM:CODE or CODE"
        elif name != column_name(name):
            fault = f"maps to {name!r}, which is no feature name; write {column_name(name)!r}"
        elif name and (is_barred(key) or is_barred(name) or is_personal(name)):
            fault = "would make a feature of an identifier, a report or our own result; remove it"
        elif codes[seen.setdefault(key, spelling)] != name:
            fault = f"is the same code as {seen[key]!r} with another name; keep one"
        else:
            continue
        raise PermanentError(f"clinical.codes: {spelling!r} {fault}")
    return dict(codes)
