"""3 x 3 convolutions by Winograd's algorithm, through the NNPACK that torch ships.

A processor with no short floats already runs a direct convolution at its arithmetic limit, so
the only way to go faster is to multiply less. The answer is the same to fp32 rounding.
"""

import torch
from torch import Tensor, nn

_LEAST_CHANNELS = 32
_LEAST_POSITIONS = 1000
"""On a smaller map, transforming the kernels costs more than it saves."""


class WinogradConv(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[2] * maps.shape[3] < _LEAST_POSITIONS:
            return self.conv(maps)
        arguments = self.conv.weight, self.conv.bias, self.conv.padding
        # One image at a time: for a batch, NNPACK takes another path, with far more memory.
        parts = [
            torch._nnpack_spatial_convolution(image, *arguments)  # type: ignore[arg-type]
            for image in maps.contiguous().split(1)
        ]
        return parts[0] if len(parts) == 1 else torch.cat(parts)


def use_winograd(trunk: nn.Module) -> None:
    """Swap in the convolutions that gain, where they are most of the trunk.

    NNPACK wants channels first, so only the stem, whose pooling is slow that way, stays
    channels last.
    """
    convs = {name: each for name, each in trunk.named_modules() if type(each) is nn.Conv2d}
    gaining = [name for name, conv in convs.items() if _gains(conv)]
    if 2 * len(gaining) < len(convs) or not torch._nnpack_available():
        return
    names = list(convs)
    for name in names[names.index(gaining[0]) :]:
        convs[name].to(memory_format=torch.contiguous_format)
    for name in gaining:
        trunk.set_submodule(name, WinogradConv(convs[name]))


def _gains(conv: nn.Conv2d) -> bool:
    shape = conv.kernel_size, conv.stride, conv.dilation, conv.padding, conv.groups
    return shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1) and conv.in_channels >= _LEAST_CHANNELS
