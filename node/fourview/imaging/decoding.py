"""From PixelData to stored values, in every transfer syntax that mammograms travel in."""

from collections.abc import Callable
from functools import partial

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames

from fourview.errors import UnreadableImage
from fourview.imaging.attributes import number, term
from fourview.imaging.eligibility import MAX_PIXELS
from fourview.workers import cores

Stored = NDArray[np.uint8] | NDArray[np.uint16]
"""Rows x columns of bit patterns. Sign and unused high bits are left to the lookup table."""

_CODECS = {
    uid.JPEGBaseline8Bit: "jpeg8",
    uid.JPEGExtended12Bit: "jpeg8",
    uid.JPEGLossless: "jpeg8",
    uid.JPEGLosslessSV1: "jpeg8",
    uid.JPEGLSLossless: "jpegls",
    uid.JPEGLSNearLossless: "jpegls",
    uid.JPEG2000Lossless: "jpeg2k",
    uid.JPEG2000: "jpeg2k",
    uid.HTJ2KLossless: "jpeg2k",
    uid.HTJ2KLosslessRPCL: "jpeg2k",
    uid.HTJ2K: "jpeg2k",
}


def decode(dataset: Dataset) -> Stored:
    rows, columns = int(number(dataset, "Rows") or 0), int(number(dataset, "Columns") or 0)
    bits = number(dataset, "BitsAllocated")
    if not rows * columns or not dataset.get("PixelData"):
        raise UnreadableImage("no pixel data")
    if rows * columns > MAX_PIXELS:
        raise UnreadableImage(f"{rows} x {columns} pixels, over the limit of {MAX_PIXELS:,}")
    if not term(dataset, "PhotometricInterpretation").startswith("MONO") or bits not in (8, 16):
        raise UnreadableImage("not a greyscale image of 8 or 16 bits")
    syntax = dataset.file_meta.get("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    try:
        data = dataset.PixelData
        if syntax == uid.ExplicitVRBigEndian and bits == 8 and dataset["PixelData"].VR == "OW":
            data = np.frombuffer(data, "u2").byteswap().tobytes()  # Each word holds two pixels.
        values = _values(data, syntax, rows * columns, int(bits or 0) // 8)
        return values.view(f"u{values.itemsize}").reshape(rows, columns)
    except (UnreadableImage, MemoryError):
        raise
    except Exception as error:  # Each codec has errors of its own.
        raise UnreadableImage(f"damaged pixel data ({syntax.name})") from error


def _values(data: bytes, syntax: uid.UID, count: int, itemsize: int) -> np.ndarray:
    if syntax in uid.UncompressedTransferSyntaxes:
        order = "<" if syntax.is_little_endian else ">"
        return np.frombuffer(data, f"{order}u{itemsize}", count).astype(f"u{itemsize}", copy=False)
    if syntax != uid.RLELossless and syntax not in _CODECS:
        raise UnreadableImage(f"unsupported transfer syntax {syntax.name}")
    frame = next(generate_frames(data, number_of_frames=1))
    # A buffer of the announced size: a stream that claims more pixels fails instead of growing.
    buffer = np.empty(count * 2 + 2, np.uint8).data
    if syntax == uid.RLELossless:
        raw = imagecodecs.dicomrle_decode(frame, f"<u{itemsize}", out=buffer)
        return np.frombuffer(raw, f"u{itemsize}", count)
    # libjpeg fills in what a cut stream lacks, and says nothing.
    if b"\xff\xd9" not in frame[-64:] and not frame.rstrip(b"\0").endswith(b"\xff\xd9"):
        raise UnreadableImage("the pixel data is cut short")
    codec: Callable[..., np.ndarray] = getattr(imagecodecs, f"{_CODECS[syntax]}_decode")
    if _CODECS[syntax] == "jpeg2k":  # By far the slowest, and the only one with threads.
        codec = partial(codec, numthreads=min(cores(), 8))
    return codec(frame, out=buffer)
