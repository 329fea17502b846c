import struct
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pynetdicom.dsutils import encode

from fourview.dicom.elements import Elements, Malformed
from fourview.imaging.header import parse_header
from tests.dicom.traffic import data_set, image
from tests.support.datasets import item

SYNTAXES = st.sampled_from(
    [
        uid.ImplicitVRLittleEndian,
        uid.ExplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.DeflatedExplicitVRLittleEndian,
    ]
)
quick = settings(derandomize=True, deadline=None, max_examples=60)


def sample(syntax, delimited):
    icon = item(BitsAllocated=8)
    icon.add_new("PixelData", "OB", bytes(6))
    uids = {"SOPInstanceUID": "1.1", "SeriesInstanceUID": "1.2", "StudyInstanceUID": "1.3"}
    dataset = image((4, 4), IconImageSequence=[icon], **uids)
    dataset.private_block(0x0019, "MAKER", create=True).add_new(1, "SQ", [item(StudyID="7")])
    for element in dataset.iterall():
        if element.VR == "SQ":
            element.is_undefined_length = delimited
            for each in element.value:
                each.is_undefined_length_sequence_item = delimited
    flags = syntax.is_implicit_VR, syntax.is_little_endian, syntax.is_deflated
    return dataset, encode(dataset, *flags)


def follow(data, syntax=uid.ExplicitVRLittleEndian, size=64):
    elements = Elements((data[at : at + size] for at in range(0, len(data), size)), syntax)
    return elements.header(), elements.pixel_bytes()


@quick
@given(SYNTAXES, st.booleans(), st.integers(1, 200))
def test_the_header_is_the_same_however_the_bytes_are_split(syntax, delimited, size):
    dataset, data = sample(syntax, delimited)
    header, pixel_bytes = follow(data, syntax, size)
    assert parse_header(header) == parse_header(dataset)
    assert pixel_bytes == 32


@quick
@given(SYNTAXES, st.booleans(), st.floats(0, 0.98))
def test_no_cut_passes_for_a_whole_image(syntax, delimited, share):
    _, data = sample(syntax, delimited)
    with suppress(Malformed):
        assert follow(data[: int(len(data) * share)], syntax)[1] is None


@pytest.mark.filterwarnings("ignore::UserWarning")
@quick
@given(SYNTAXES, st.integers(0, 800), st.binary(min_size=1, max_size=12))
def test_damage_raises_nothing_but_malformed(syntax, at, junk):
    _, data = sample(syntax, delimited=True)
    with suppress(Malformed):
        follow(data[:at] + junk + data[at + len(junk) :], syntax)


def test_an_unknown_sequence_holds_implicit_vr():
    dataset = image((4, 4))
    sequence = (
        struct.pack("<HH2s2xL", 0x0029, 0x1000, b"UN", 0xFFFFFFFF)
        + struct.pack("<HHL", 0xFFFE, 0xE000, 0xFFFFFFFF)
        + struct.pack("<HHL", 0x0029, 0x1001, 0x4242)  # A length that reads as the VR "BB"
        + b"\xff" * 0x4242
        + struct.pack("<HHLHHL", 0xFFFE, 0xE00D, 0, 0xFFFE, 0xE0DD, 0)
    )
    assert (
        follow(data_set(dataset[:0x00290000]) + sequence + data_set(dataset[0x00290000:]))[1] == 32
    )


def test_endless_nesting_is_refused():
    opening = struct.pack("<HHLHHL", 0x0008, 0x1140, 0xFFFFFFFF, 0xFFFE, 0xE000, 0xFFFFFFFF)
    with pytest.raises(Malformed, match="nested"):
        follow(opening * 2000, uid.ImplicitVRLittleEndian)
