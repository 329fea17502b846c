"""The code of a convolution by Winograd's algorithm. Maps are N x H x W x C.

Tiles are taken a block at a time, so that all that lies between the steps stays in the caches.
Each step's strides are a line longer than they need be, or they would share a few cache sets.
"""

from dataclasses import dataclass

from fourview.model.kernels.jit import LANES, LINE, Array, Code, Int
from fourview.model.kernels.products import PARTS, ROWS, Sums
from fourview.model.kernels.tiling import Tiling, times

_UNROLLED = 2


@dataclass(kw_only=True)
class Spreading:
    """Takes tiles' patches to their points: points x tiles x channels."""

    code: Code
    tiling: Tiling
    maps: Array
    height: Int
    width: Int
    channels: Int
    padding: Int
    out_height: Int
    out_width: Int
    start: Int
    stop: Int
    """The tiles to do, counted across, then down, then through the images."""
    block: Int
    """The tiles that `spread` has room for."""
    zeros: Array
    half_spread: Array
    spread: Array

    def write(self) -> None:
        for tile in self.code.each(self.stop - self.start):
            self.spread_tile(self.start + tile, self.spread + tile * self.channels, 1)

    @property
    def point_stride(self) -> Int:
        return self.block * self.channels + LINE

    def corner(self, tile: Int) -> tuple[Int, Int, Int]:
        """A tile's image, and its first row and column in the output."""
        side = self.tiling.side
        down, across = self.out_height.chunks(side), self.out_width.chunks(side)
        return tile // across // down, tile // across % down * side, tile % across * side

    def spread_tile(self, tile: Int, into: Array, interleaved: int) -> None:
        """Along the rows, then the columns. So many tiles' lines of channels are `interleaved`."""
        code, matrix, channels = self.code, self.tiling.spread, self.channels
        points, patch = matrix.shape
        image, *corner = self.corner(tile)
        top, left = (each * self.tiling.stride - self.padding for each in corner)
        row_stride = points * channels + LINE
        for row in code.each(patch):
            first = self.maps + ((image * self.height + top + row) * self.width + left) * channels
            inside = (top + row).within(self.height)
            pixels = [
                (first + x * channels).only_if(inside & (left + x).within(self.width), self.zeros)
                for x in range(patch)
            ]
            for channel in code.each(channels, LANES):
                for j, value in enumerate(times(matrix, [pixel[channel] for pixel in pixels])):
                    (self.half_spread + row * row_stride + j * channels)[channel] = value
        for across in code.each(points):
            for channel in code.each(channels, LINE):
                source = self.half_spread + across * channels + channel
                target = into + across * self.point_stride + channel * interleaved
                for part in PARTS:
                    column = [(source + row * row_stride)[part] for row in range(patch)]
                    for i, value in enumerate(times(matrix, column)):
                        (target + i * points * self.point_stride)[part] = value


@dataclass(kw_only=True)
class Convolving(Spreading):
    """`out = max(convolution + bias + residual, floor)`, for some tiles and output channels."""

    weights: Array
    """Lines of output channels x channels x kernel x kernel x `LINE`."""
    taps: Array
    bias: Array
    floor: Array
    residual: Array
    has_residual: Int
    out: Array
    out_channels: Int
    first_channel: Int
    last_channel: Int
    spread_weights: Array
    keeps_weights: Int
    """1 if `spread_weights` has room for them all, so that later blocks find them there."""
    products: Array

    def write(self) -> None:
        code, points = self.code, self.tiling.points
        for done in code.each(self.stop - self.start, self.block):
            first = self.start + done
            count = (self.stop - first).at_most(self.block)
            for tile in code.each(count):
                place = tile // ROWS * ROWS * self.channels + tile % ROWS * LINE
                self.spread_tile(first + tile, self.spread + place, ROWS)
            for offset in code.each(self.last_channel - self.first_channel, LINE):
                channel = self.first_channel + offset
                for i in code.each(points):
                    kept = self.keeps_weights * (offset // LINE * points + i)
                    weights = self.spread_weights + kept * points * self.weights_stride
                    with code.when(done * self.keeps_weights < 1):
                        self.spread_kernels(channel, i, weights)
                    for j in code.each(points):
                        panel = weights + j * self.weights_stride
                        self.multiply(first, count, offset, i * points + j, panel)
                for tile in code.each(count):
                    self.gather_tile(first + tile, self.products + tile * self.tile_stride, channel)

    @property
    def weights_stride(self) -> Int:
        return (self.channels + 1) * LINE

    @property
    def tile_stride(self) -> int:
        return (self.tiling.points**2 + 1) * LINE

    def spread_kernels(self, out_channel: Int, i: Int, into: Array) -> None:
        """Row `i` of the points. Spread in advance, weights would fill 7 times the memory."""
        size = self.tiling.taps.shape[1]
        factors = [self.taps.broadcast(i * size + y) for y in range(size)]
        for channel in self.code.each(self.channels):
            kernel = self.weights + (out_channel * self.channels + channel * LINE) * size**2
            kernel.prefetch(8 * size**2 * LINE, size**2)
            for part in PARTS:
                terms = [
                    [kernel[(y * size + x) * LINE + part] * factors[y] for y in range(size)]
                    for x in range(size)
                ]
                row = [sum(column[1:], column[0]) for column in terms]
                for j, value in enumerate(times(self.tiling.taps, row)):
                    (into + channel * LINE + j * self.weights_stride)[part] = value

    def multiply(self, first: Int, count: Int, offset: Int, point: Int, panel: Array) -> None:
        """At one point: the block's tiles times the weights of one line of output channels."""
        code, channels = self.code, self.channels
        streams = self.streams(first, count, offset, point)
        for group in code.each(count, ROWS):
            sums = Sums(code)
            for line in code.each(channels, LINE):
                tiles = self.spread + point * self.point_stride + group * channels + line * ROWS
                tiles.prefetch(3 * ROWS * LINE, ROWS)
                step = group // ROWS * channels + line
                (panel + self.weights_stride).prefetch(4 * step, 4)
                for stream, rate in streams:
                    stream.prefetch(step * rate >> 16)
                for some in code.each(LINE, _UNROLLED):
                    for one in range(_UNROLLED):
                        factors = ((tiles + some).broadcast(r * LINE + one) for r in range(ROWS))
                        sums.add(factors, panel + (line + some) * LINE + one * LINE)
            sums.store(self.products + group * self.tile_stride + point * LINE, self.tile_stride)

    def streams(self, first: Int, count: Int, offset: Int, point: Int) -> list[tuple[Array, Int]]:
        """Where memory will soon be needed, and how fast that moves, in 65,536ths of a float.

        Fetched evenly while the multipliers work, the maps cost the other steps no waiting.
        """
        area, points = self.tiling.side**2, self.tiling.points**2
        rounds = (self.last_channel - self.first_channel) // LINE * points
        image, top, left = self.corner(first)
        pixel = (image * self.out_height + top) * self.out_width + left * self.tiling.side
        pixel += (self.out_width.chunks(self.tiling.side) + count) * area
        pixel += (offset // LINE * points + point) * count * area // rounds
        streams = []
        for maps, floats in (
            (self.maps + 2 * self.width * self.channels, self.channels * self.tiling.stride**2),
            (self.out, self.out_channels),
            (self.residual, self.out_channels * self.has_residual),
        ):
            rate = floats * (ROWS * area << 16) // (rounds * self.channels)
            streams.append((maps + pixel * floats, rate))
        return streams

    def gather_tile(self, tile: Int, products: Array, channel: Int) -> None:
        code, matrix = self.code, self.tiling.gather
        side, points = matrix.shape
        image, top, left = self.corner(tile)
        half, floor = code.local(side * points * LINE), self.floor.broadcast(0)
        for j in code.each(points * LINE, LANES):
            column = [(products + j)[i * points * LINE] for i in range(points)]
            for row, value in enumerate(times(matrix, column)):
                (half + j)[row * points * LINE] = value
        for y in code.each((self.out_height - top).at_most(side)):
            source = half + y * points * LINE
            parts = [times(matrix, [source[j * LINE + p] for j in range(points)]) for p in PARTS]
            pixel = (image * self.out_height + top + y) * self.out_width + left
            for x in range(side):
                place = (pixel + x) * self.out_channels + channel
                out, residual = self.out + place, self.residual + place * self.has_residual
                for maps in (out, residual):
                    maps.prefetch(2 * side * self.out_channels)
                with code.when(left + x < self.out_width):
                    for part, values in zip(PARTS, parts, strict=True):
                        total = values[x] + self.bias[channel + part] + residual[part]
                        out[part] = total.at_least(floor)
