"""From stored values to displayed brightness, as one lookup table (PS3.3 C.11)."""

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from fourview.errors import UnreadableImage
from fourview.imaging.attributes import items, number, term
from fourview.imaging.decoding import Stored


def display_table(dataset: Dataset, stored: Stored) -> NDArray[np.uint8]:
    """Brightness from 0 (air) to 255 for each bit pattern that `stored` can hold.

    In order: padding is masked; the rescale; the first VOI LUT, else the first window, else the
    image's own range; one inversion for MONOCHROME1 or PresentationLUTShape INVERSE.
    """
    values = _stored_values(dataset, stored.itemsize * 8)
    padding = _padding(dataset, values)
    slope = number(dataset, "RescaleSlope") or 1.0
    values = values * slope + (number(dataset, "RescaleIntercept") or 0.0)

    brightness = _voi_lut(dataset, values)
    if brightness is None:
        brightness = _window(dataset, values)
    if brightness is None:
        present = np.zeros(len(values), bool)
        present[stored] = True
        brightness = _own_range(values, present & ~padding)
    if (
        term(dataset, "PhotometricInterpretation") == "MONOCHROME1"
        or term(dataset, "PresentationLUTShape") == "INVERSE"
    ):
        brightness = 1 - brightness
    return np.where(padding, 0, np.rint(brightness * 255)).astype(np.uint8)


def _stored_values(dataset: Dataset, bits_allocated: int) -> np.ndarray:
    bits = min(max(int(number(dataset, "BitsStored") or bits_allocated), 1), bits_allocated)
    values = np.arange(1 << bits_allocated) & ((1 << bits) - 1)
    if number(dataset, "PixelRepresentation") == 1:
        values = np.where(values >> (bits - 1), values - (1 << bits), values)
    return values


def _padding(dataset: Dataset, values: np.ndarray) -> np.ndarray:
    first = number(dataset, "PixelPaddingValue")
    if first is None:
        return np.zeros(len(values), bool)
    limit = number(dataset, "PixelPaddingRangeLimit")
    low, high = sorted((first, first if limit is None else limit))
    return (low <= values) & (values <= high)


def _voi_lut(dataset: Dataset, values: np.ndarray) -> np.ndarray | None:
    lut = next(iter(items(dataset, "VOILUTSequence")), None)
    try:
        if lut is None or not lut.get("LUTData"):
            return None
        _, first, _ = map(int, lut.LUTDescriptor)
        if isinstance(lut.LUTData, bytes):
            order = ">" if dataset.original_encoding[1] is False else "<"
            entries = np.frombuffer(lut.LUTData, f"{order}u2")
        else:
            entries = np.array(lut.LUTData, np.uint16, ndmin=1)
    except Exception as error:  # pydicom converts on access, and can raise nearly anything.
        raise UnreadableImage("malformed VOI LUT") from error
    # The depth is read from the entries: some devices declare 16 bits and fill 12 or 14.
    top = (1 << max(int(entries.max()).bit_length(), 8)) - 1
    return entries[np.clip(values - first, 0, len(entries) - 1).astype(int)] / top


def _window(dataset: Dataset, values: np.ndarray) -> np.ndarray | None:
    centre, width = number(dataset, "WindowCenter"), number(dataset, "WindowWidth")
    if centre is None or width is None or width <= 1:
        return None
    match term(dataset, "VOILUTFunction"):
        case "SIGMOID":
            return 0.5 + 0.5 * np.tanh(2 * (values - centre) / width)
        case "LINEAR_EXACT":
            return np.clip((values - centre) / width + 0.5, 0, 1)
        case _:
            return np.clip((values - centre + 0.5) / (width - 1) + 0.5, 0, 1)


def _own_range(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    low, high = (values[present].min(), values[present].max()) if present.any() else (0, 0)
    return np.clip((values - low) / ((high - low) or 1), 0, 1)
