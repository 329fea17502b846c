"""A bundle on disk: a folder of weights and boosters under a manifest with their checksums."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from fourview.errors import PermanentError
from fourview.imaging.framing import PREPROCESSING_VERSION
from fourview.model.manifest import FORMAT, Manifest
from fourview.settings import describe

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Bundle":
        """Read the manifest, and prove every file against its checksum."""
        manifest = _read_manifest(folder)
        if manifest.preprocessing != PREPROCESSING_VERSION:
            raise PermanentError(
                f"{folder} needs preprocessing version {manifest.preprocessing}, and this "
                f"Fourview has version {PREPROCESSING_VERSION}; upgrade Fourview"
            )
        for name, expected in manifest.checksums.items():
            file = folder / Path(name).name
            if not file.is_file() or checksum(file) != expected:
                raise PermanentError(f"{file} is missing or damaged; copy the bundle again")
        return cls(folder, manifest)

    def file(self, name: str) -> Path:
        if name not in self.manifest.checksums:
            raise PermanentError(f"the manifest of {self.folder} does not list {name}")
        return self.folder / name


def network_file(index: int) -> str:
    return f"network-{index}.safetensors"


def booster_file(name: str) -> str:
    return f"booster-{name}.ubj"


def patients_file(folder: Path) -> Path:
    """The private digests of a bundle's training patients, beside it so that they stay home."""
    folder = folder.resolve()
    return folder.with_name(f"{folder.name}.patients")


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _read_manifest(folder: Path) -> Manifest:
    file = folder / MANIFEST
    if not file.is_file():
        raise PermanentError(f"{folder} is not a bundle: it has no {MANIFEST}")
    try:
        content = json.loads(file.read_bytes())
        if content["format"] > FORMAT:
            raise PermanentError(
                f"{folder} has bundle format {content['format']}; upgrade Fourview"
            )
        return Manifest.model_validate(content)
    except ValidationError as error:
        raise PermanentError(f"{file} is damaged: {describe(error)}") from error
    except (KeyError, TypeError, ValueError) as error:
        raise PermanentError(f"{file} is damaged; copy the bundle again") from error
