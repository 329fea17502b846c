"""Convolves torch's tensors with the compiled kernels. No gradients are taken here."""

import math

import torch
from torch import Tensor, nn

from fourview.model.kernels.jit import LINE, kernel_of
from fourview.model.kernels.products import ROWS
from fourview.model.kernels.sharing import scratch, shares, together
from fourview.model.kernels.tiling import Tiling, tiling_of
from fourview.model.kernels.winograd import Convolving

_SIDES = {(3, 1): (6, 4, 2), (3, 2): (4, 2), (1, 1): (1,), (1, 2): (1,)}
"""The tiles on offer for each kernel size and stride. Larger ones would round too much."""
_SPREADING_TILES = 12
"""Spreading the weights costs as much as multiplying so many tiles."""
_MOST_KEPT = 1_100_000
"""Floats of spread weights. More would not stay in the cache from one block to the next."""
_BLOCK_IF_KEPT, _BLOCK = 24, 144


def is_worth_compiling(network: nn.Module) -> bool:
    """Compiling takes most of a second, which a toy such as the demo's never wins back."""
    return sum(weights.numel() for weights in network.parameters()) > 100_000


def is_square(conv: nn.Module) -> bool:
    """A plain convolution that treats both axes alike, and makes whole lines of channels."""
    if type(conv) is not nn.Conv2d or isinstance(conv.padding, str):
        return False
    plain = (conv.dilation, conv.groups, conv.padding_mode) == ((1, 1), 1, "zeros")
    alike = all(len(set(pair)) == 1 for pair in (conv.kernel_size, conv.stride, conv.padding))
    return plain and alike and conv.out_channels % LINE == 0


def suits(conv: nn.Module) -> bool:
    if not isinstance(conv, nn.Conv2d) or not is_square(conv):
        return False
    return (conv.kernel_size[0], conv.stride[0]) in _SIDES and conv.in_channels % LINE == 0


def packed(weight: Tensor) -> Tensor:
    """K x C x r x r in the kernels' order: K/16 x C x r x r x 16."""
    return weight.detach().unflatten(0, (-1, LINE)).permute(0, 2, 3, 4, 1).contiguous()


def channels_last(maps: Tensor) -> Tensor:
    if maps.dtype != torch.float32 or not maps.is_cpu:
        raise TypeError(f"the kernels take fp32 on the processor, not {maps.dtype} {maps.device}")
    return maps.contiguous(memory_format=torch.channels_last)


def out_size(maps: Tensor, kernel: int, stride: int, padding: int) -> tuple[int, int]:
    height, width = ((side + 2 * padding - kernel) // stride + 1 for side in maps.shape[2:])
    if min(height, width) < 1:
        raise RuntimeError(f"maps of {tuple(maps.shape[2:])} are too small to convolve")
    return height, width


def best_tiling(kernel: int, stride: int, images: int, size: tuple[int, int]) -> Tiling:
    def cost(tiling: Tiling) -> int:
        tiles = math.ceil(images * tiling.count(*size) / ROWS) * ROWS
        return (tiles + _SPREADING_TILES) * tiling.points**2

    return min((tiling_of(side, kernel, stride) for side in _SIDES[kernel, stride]), key=cost)


def geometry(maps: Tensor, padding: int, size: tuple[int, int]) -> dict[str, Tensor | int]:
    """The arguments that tell a kernel of its input."""
    _, channels, height, width = maps.shape
    return {
        "maps": maps,
        "zeros": torch.zeros(channels),
        "channels": channels,
        "height": height,
        "width": width,
        "padding": padding,
        "out_height": size[0],
        "out_width": size[1],
    }


def spreading_floats(tiling: Tiling, channels: int, block: int) -> dict[str, int]:
    points, patch = tiling.spread.shape
    return {
        "half_spread": patch * (points * channels + LINE),
        "spread": points**2 * (block * channels + LINE),
    }


def convolve(
    maps: Tensor,
    weights: Tensor,
    bias: Tensor,
    stride: int,
    padding: int,
    *,
    residual: Tensor | None = None,
    overwrite: bool = False,
    relu: bool = False,
) -> Tensor:
    """`weights` are `packed`. With `overwrite`, the result may take the residual's memory."""
    maps, (lines, channels, kernel, _, _) = channels_last(maps), weights.shape
    if (maps.shape[1], len(bias)) != (channels, lines * LINE):
        raise RuntimeError(f"maps of {maps.shape[1]} channels do not fit these weights")
    size = out_size(maps, kernel, stride, padding)
    shape = len(maps), lines * LINE, *size
    if residual is not None and residual.shape != shape:
        total = convolve(maps, weights, bias, stride, padding) + residual
        return total.relu_() if relu else total
    out = residual = None if residual is None else channels_last(residual)
    if out is None or not overwrite:
        out = torch.empty(shape, memory_format=torch.channels_last)

    tiling = best_tiling(kernel, stride, len(maps), size)
    run, points = kernel_of(Convolving, tiling=tiling), tiling.points
    tiles = len(maps) * tiling.count(*size)
    keeps = points**2 * channels * lines * LINE <= _MOST_KEPT
    most = _BLOCK_IF_KEPT if keeps else _BLOCK
    arguments = geometry(maps, padding, size) | {
        "weights": weights,
        "taps": torch.tensor(tiling.taps, dtype=torch.float32),
        "bias": bias,
        "floor": torch.tensor(0.0 if relu else -math.inf),
        "residual": torch.zeros(LINE) if residual is None else residual,
        "has_residual": residual is not None,
        "out": out,
        "out_channels": lines * LINE,
        "keeps_weights": keeps,
    }

    def work(share: tuple[range, range]) -> None:
        some, outputs = share
        block = ROWS * math.ceil(len(some) / math.ceil(len(some) / most) / ROWS)
        memory = scratch(
            **spreading_floats(tiling, channels, block),
            spread_weights=(lines * points if keeps else 1) * points * (channels + 1) * LINE,
            products=block * (points**2 + 1) * LINE,
        )
        ends = {"first_channel": outputs.start, "last_channel": outputs.stop}
        run(**arguments, **memory, **ends, start=some.start, stop=some.stop, block=block)

    # Threads share the tiles, or if those are few the channels, so that none repeats much work.
    if tiles > most:
        together(work, [(some, range(lines * LINE)) for some in shares(tiles, ROWS)])
    elif tiles:
        together(work, [(range(tiles), some) for some in shares(lines * LINE, LINE)])
    return out
