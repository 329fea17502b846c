"""Saves the ImageNet weights of backbones into a folder, as files for `fourview train --init`."""

import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for backbone in sys.argv[2:]:
    file = hf_hub_download(f"timm/{backbone}", "model.safetensors")
    print(shutil.copyfile(file, folder / f"{backbone}.safetensors"))
