"""A scored image as people look at it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fourview.imaging.anatomy import View

PICTURE_ROWS = 1024


@dataclass(frozen=True)
class Picture:
    view: View
    sop_uid: str
    pixels: NDArray[np.uint8]
    """The breast in its true proportions, chest wall on the left, at most `PICTURE_ROWS` rows."""
    heat: NDArray[np.float32] | None
    """A coarse grid over all of `pixels`, from 0 to 1 on one scale for the whole study."""
