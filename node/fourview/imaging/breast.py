"""Finds the breast in a thumbnail, and which way it faces."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from fourview.errors import UnreadableImage
from fourview.imaging.anatomy import View

_LEAST_CONTRAST = 8  # of 255, between air and tissue
_LEAST_AREA = 0.005  # of the image
_CLEAR_TAPER = 0.15


@dataclass(frozen=True)
class Outline:
    breast: NDArray[np.bool_]
    labels: NDArray[np.bool_]
    """Bright things apart from the breast, such as burned-in text and markers."""
    air: int
    """The background's brightness."""


@dataclass(frozen=True)
class Orientation:
    """What turns a stored image so that the chest wall is left, and the armpit up."""

    transposed: bool = False
    mirrored: bool = False
    upside_down: bool = False

    def turn(self, image: np.ndarray) -> np.ndarray:
        """A view of `image`, without a copy."""
        image = image.T if self.transposed else image
        return image[:: -1 if self.upside_down else 1, :: -1 if self.mirrored else 1]


def find_breast(thumbnail: NDArray[np.uint8]) -> Outline:
    """The largest thing that stands out from the air. `thumbnail` has a few hundred rows."""
    smooth = cv2.medianBlur(thumbnail, 5)
    darkest, brightest = np.percentile(smooth, [2, 99.5])
    if brightest - darkest < _LEAST_CONTRAST:
        raise UnreadableImage("the image is blank")
    split, _ = cv2.threshold(smooth, 0, 255, cv2.THRESH_OTSU)
    # Otsu's level cuts off fat and skin, so it only says where to look for the air's peak.
    dark = np.bincount(smooth[smooth <= (darkest + split) / 2 + 1], minlength=1)
    air = int(dark.argmax())
    tissue = np.median(smooth[smooth > split])
    bright = (smooth > air + max(2, 0.1 * (tissue - air))).astype(np.uint8)

    reach = max(3, round(0.03 * max(bright.shape)) | 1)  # wider than film edges and paddle lines
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (reach, reach))
    solid = cv2.morphologyEx(bright, cv2.MORPH_OPEN, disc)
    count, parts, stats, _ = cv2.connectedComponentsWithStats(solid)
    areas = stats[1:, cv2.CC_STAT_AREA]
    if count < 2 or areas.max() < _LEAST_AREA * bright.size:
        raise UnreadableImage("no breast was found in the image")
    core = parts == 1 + areas.argmax()
    near = cv2.dilate(core.astype(np.uint8), disc).astype(bool)

    _, islands = cv2.connectedComponents(bright)
    apart = ~np.isin(islands, np.append(np.unique(islands[near]), 0))
    # What lies between two edges of the breast is tissue, however dark its surroundings.
    edges, _ = cv2.findContours(near.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = cv2.convexHull(np.concatenate(edges))
    outside = cv2.fillConvexPoly(np.ones_like(bright), hull, 0).astype(bool)
    labels = cv2.dilate(apart.astype(np.uint8), disc).astype(bool) & outside
    return Outline(near & bright.astype(bool), labels, air)


def find_orientation(
    thumbnail: NDArray[np.uint8], view: View | None, directions: list[str]
) -> Orientation:
    """`directions` is PatientOrientation: the patient's direction rightward, then downward.

    The breast's taper outranks the header, which is often left stale when pixels are mirrored.
    Up and down cannot be told reliably from pixels, so there the header wins.
    """
    across, down = (direction[:1] for direction in [*directions, "", ""][:2])
    transposed = down in ("A", "P")
    if transposed:
        thumbnail, across, down = np.ascontiguousarray(thumbnail.T), down, across
    breast = find_breast(thumbnail).breast
    taper = _lean(breast.sum(axis=0))
    mirrored = across == "P" if abs(taper) < _CLEAR_TAPER and across in ("A", "P") else taper < 0

    medial, lateral = ("R", "L") if view and view.side == "L" else ("L", "R")
    if down in ("F", "H"):
        upside_down = down == "H"
    elif view and down in (medial, lateral):
        upside_down = down == lateral
    else:
        weight = (thumbnail * breast)[:, ::-1] if mirrored else thumbnail * breast
        near_chest = weight[:, np.flatnonzero(weight.any(axis=0))[: max(1, weight.shape[1] // 10)]]
        upside_down = _lean(near_chest.sum(axis=1)) < 0  # the pectoral muscle is bright
    return Orientation(transposed, bool(mirrored), bool(upside_down))


def _lean(profile: np.ndarray) -> float:
    """From -1 to 1: how much the first third of a profile's extent outweighs the last."""
    profile = np.trim_zeros(profile).astype(float)
    third = max(1, len(profile) // 3)
    first, last = profile[:third].sum(), profile[-third:].sum()
    return (first - last) / ((first + last) or 1)
