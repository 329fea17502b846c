import numpy as np
import pytest
import torch
from torch import nn

from fourview.model import runtime
from fourview.model.architecture import NetworkSpec
from fourview.model.backbones import Trunk
from fourview.model.runtime import TunedTrunk

TINY = {"layers": [1, 1, 1, 1], "channels": [8, 8, 16, 16]}


@pytest.mark.parametrize(
    ("spec", "folds"),
    [
        ({"backbone": "resnet18", "options": TINY}, True),
        ({"backbone": "resnet18", "options": TINY, "largest": (64, 48)}, True),
        ({"backbone": "cut_inception_resnet_v2"}, True),
        ({"backbone": "test_efficientnet"}, True),
        ({"backbone": "resnetv2_18", "options": TINY}, False),
    ],
    ids=["resnet", "shrunk", "cut inception", "efficientnet", "pre-activation"],
)
def test_the_tuned_trunk_equals_the_plain_one(spec, folds):
    torch.manual_seed(0)
    trunk = Trunk(NetworkSpec(**spec, heads=[{"task": "malignancy"}])).eval()
    for norm in trunk.modules():
        if isinstance(norm, nn.BatchNorm2d):  # A new one changes nothing, and would hide mistakes.
            for values in (norm.weight, norm.running_var):
                nn.init.uniform_(values, 0.5, 1.5)
            for values in (norm.bias, norm.running_mean):
                nn.init.normal_(values, std=0.2)
    pixels = np.random.default_rng(0).integers(256, size=(2, 112, 80), dtype=np.uint8)
    tuned = TunedTrunk(trunk, torch.device("cpu"), torch.float32)
    with torch.no_grad():
        plain = trunk(torch.from_numpy(pixels)[:, None].float())
    assert plain.shape[1] == trunk.channels
    assert (tuned(pixels) - plain).abs().max() < 1e-4 * plain.abs().max()
    assert any(isinstance(each, nn.BatchNorm2d) for each in tuned._trunk.modules()) != folds


def test_winograd_and_threads_give_the_plain_answer(monkeypatch):
    monkeypatch.setattr(runtime, "_CORES", 2)
    torch.manual_seed(0)
    options = {"layers": [1, 1, 1, 1], "channels": [64] * 4, "zero_init_last": False}
    spec = NetworkSpec(backbone="resnet18", options=options, heads=[{"task": "malignancy"}])
    trunks = [Trunk(spec).eval() for _ in range(3)]
    pixels = np.random.default_rng(0).integers(256, size=(320, 250), dtype=np.uint8)
    tuned = runtime.Trunks(trunks, torch.float32)
    for trunk, maps in zip(trunks, tuned(pixels), strict=True):
        with torch.no_grad():
            plain = trunk(torch.from_numpy(pixels)[None, None].float())
        assert (maps.cpu() - plain).abs().max() < 1e-4 * plain.abs().max()
