"""Runs trained trunks as quickly as this machine allows."""

import copy
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from fourview.model.backbones import Trunk
from fourview.model.winograd import use_winograd

_CORES = torch.get_num_threads()


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fast_dtype(device: torch.device) -> torch.dtype:
    """The short float that the device computes natively; emulated ones are slower than fp32."""
    if device.type == "cuda":
        return torch.float16
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return torch.bfloat16 if native else torch.float32


class TunedTrunk:
    """A frozen copy of a trunk: BatchNorm folded, channels last, in the given precision."""

    def __init__(self, trunk: Trunk, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        self._trunk = _folded(copy.deepcopy(trunk).cpu().eval())
        self._trunk.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if (device.type, dtype) == ("cpu", torch.float32):
            use_winograd(self._trunk)

    @torch.inference_mode()
    def __call__(self, pixels: np.ndarray) -> Tensor:
        """N x H x W bytes to N x C x h x w, left on the device."""
        batch = torch.from_numpy(pixels).to(self.device)[:, None].to(self.dtype)
        return self._trunk(batch.contiguous(memory_format=torch.channels_last))


class Trunks:
    """A bundle's trunks, which all see the same image.

    With no more cores than trunks, each runs on a thread of its own. That beats splitting every
    layer across the cores, whose threads then wait for each other whenever a decoder runs.
    """

    def __init__(self, trunks: Iterable[Trunk], dtype: torch.dtype | None = None) -> None:
        device = best_device()
        self._trunks = [TunedTrunk(trunk, device, dtype or fast_dtype(device)) for trunk in trunks]
        self._map: Callable[..., Iterable[Tensor]] = map
        if device.type == "cpu" and 1 < _CORES <= len(self._trunks):
            threads = min(len(self._trunks), _CORES + 1)
            self._map = ThreadPoolExecutor(threads, "trunk", _use_one_core).map

    def __call__(self, pixels: np.ndarray) -> list[Tensor]:
        """H x W bytes to each trunk's 1 x C x h x w."""
        return list(self._map(lambda trunk: trunk(pixels[None]), self._trunks))


def _use_one_core() -> None:
    torch.get_num_threads()  # This thread's first use sets its default, and must come first.
    torch.set_num_threads(1)


@torch.no_grad()
def _folded(trunk: Trunk) -> Trunk:
    """Fold each BatchNorm into the convolution that feeds it.

    The pairs are found by watching one pass. Where a convolution also feeds something else, as
    in pre-activation networks, folding changes the answer, and the trunk is left as it was.
    """
    folded = copy.deepcopy(trunk)
    outputs: dict[int, tuple[nn.Conv2d, Tensor]] = {}
    pairs: dict[nn.Module, nn.Conv2d] = {}

    def watch(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(module, nn.Conv2d):
            outputs[id(output)] = module, output  # held, so that its id is not used again
        elif id(inputs[0]) in outputs:
            pairs[module] = outputs[id(inputs[0])][0]

    watched = [each for each in folded.modules() if isinstance(each, nn.Conv2d | nn.BatchNorm2d)]
    if not any(isinstance(module, nn.BatchNorm2d) for module in watched):
        return trunk
    hooks = [module.register_forward_hook(watch) for module in watched]
    probe = torch.rand(1, 1, 96, 96, generator=torch.Generator().manual_seed(0)) * 255
    expected = folded(probe)
    for hook in hooks:
        hook.remove()

    for name, norm in list(folded.named_modules()):
        if isinstance(norm, nn.BatchNorm2d) and (conv := pairs.get(norm)):
            assert norm.running_mean is not None and norm.running_var is not None
            statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
            folded.set_submodule(name, getattr(norm, "act", nn.Identity()))
    error = (folded(probe) - expected).abs().max()
    return folded if error <= 1e-3 * expected.abs().max() else trunk
