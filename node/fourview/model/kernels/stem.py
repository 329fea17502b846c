"""A trunk's first steps in one: convolve a grey image, rectify, and take 3 x 3 maxima at stride 2.

Apart, they would write and read again a map four times the size of any other.
"""

from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor, nn

from fourview.model.kernels.convolution import channels_last, out_size
from fourview.model.kernels.jit import LANES, LINE, Array, Code, Int, Vector, kernel_of
from fourview.model.kernels.products import ROWS, Sums
from fourview.model.kernels.sharing import scratch, shares, together


@dataclass(kw_only=True)
class _Stem:
    code: Code
    kernel: int
    stride: int
    padded: Array
    padded_width: Int
    weights: Array
    bias: Array
    channels: Int
    height: Int
    width: Int
    """Of the convolution, before pooling."""
    ring: Array
    """Its last three rows."""
    out: Array
    start: Int
    stop: Int
    """The pooled rows to do."""

    def write(self) -> None:
        self.convolve_row((2 * self.start - 1).at_least(0))
        for done in self.code.each(self.stop - self.start):
            y = self.start + done
            for row in self.code.each((self.height - 2 * y).at_most(2)):
                self.convolve_row(2 * y + row)
            self.pool_row(y)

    def row(self, y: Int) -> Array:
        return self.ring + y % 3 * (self.width + ROWS) * self.channels

    def convolve_row(self, y: Int) -> None:
        code, size, stride, into = self.code, self.kernel, self.stride, self.row(y)
        for x in code.each(self.width, ROWS):
            for channel in code.each(self.channels, LINE):
                sums = Sums(code)
                for down in code.each(size):
                    for across in code.each(size):
                        pixels = self.padded + (y * stride + down) * self.padded_width
                        pixels += x * stride + across
                        line = self.weights + channel * size**2 + (down * size + across) * LINE
                        sums.add((pixels.broadcast(r * stride) for r in range(ROWS)), line)
                sums.store(into + x * self.channels + channel, self.channels)

    def pool_row(self, y: Int) -> None:
        """Bias and rectifier keep the order of values, so they can wait for the maximum."""

        def around(centre: Int, count: Int) -> list[Int]:
            return [(2 * centre - 1).at_least(0), 2 * centre, (2 * centre + 1).at_most(count - 1)]

        across, rows = self.width.chunks(2), [self.row(row) for row in around(y, self.height)]
        for x in self.code.each(across):
            window = [row + c * self.channels for row in rows for c in around(x, self.width)]
            out = self.out + (y * across + x) * self.channels
            for channel in self.code.each(self.channels, LANES):
                most = reduce(Vector.at_least, (pixel[channel] for pixel in window))
                out[channel] = (most + self.bias[channel]).at_least(0)


def stem(images: Tensor, weights: Tensor, bias: Tensor, stride: int, padding: int) -> Tensor:
    """`images` are N x 1 x H x W, and `weights` are `packed`."""
    kernel, channels = weights.shape[2], len(weights) * LINE
    height, width = out_size(images, kernel, stride, padding)
    margins = padding, padding + ROWS * stride, padding, padding
    padded = nn.functional.pad(channels_last(images), margins).contiguous()
    shape = len(images), channels, (height + 1) // 2, (width + 1) // 2
    out = torch.empty(shape, memory_format=torch.channels_last)
    run = kernel_of(_Stem, kernel=kernel, stride=stride)
    sizes = {"padded_width": padded.shape[3], "height": height, "width": width}

    def work(rows: range) -> None:
        memory = scratch(ring=3 * (width + ROWS) * channels)
        arguments = memory | sizes | {"weights": weights, "bias": bias, "channels": channels}
        for image, pooled in zip(padded, out, strict=True):
            run(**arguments, padded=image, out=pooled, start=rows.start, stop=rows.stop)

    together(work, shares(shape[2]))
    return out
