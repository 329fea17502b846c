"""The images on disk. Files have random names, and only the database says what they are."""

import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.incoming = folder / "incoming"
        self.incoming.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._durable: set[Path] = set()

    def path(self, name: str) -> Path:
        return self.folder / name

    def take(self, file: Path, suffix: str = ".dcm") -> str:
        """Move in a file that is already synced. It is there for good when this returns."""
        token = secrets.token_hex(16)
        name = f"{token[:3]}/{token[3:]}{suffix}"
        shelf = self.path(name).parent
        if shelf not in self._durable:  # Whoever made it may not have synced it yet.
            shelf.mkdir(mode=0o700, exist_ok=True)
            _sync(self.folder)
            self._durable.add(shelf)
        file.rename(self.path(name))
        _sync(shelf)
        return name

    def write(self, content: bytes, suffix: str) -> str:
        partial = self.incoming / f"{secrets.token_hex(16)}.part"
        try:
            partial.write_bytes(content)
            _sync(partial)
            return self.take(partial, suffix)
        finally:
            partial.unlink(missing_ok=True)

    def remove(self, names: Iterable[str | None]) -> None:
        for name in filter(None, names):
            self.path(name).unlink(missing_ok=True)

    def free_mb(self) -> float:
        return shutil.disk_usage(self.folder).free / 1e6

    def shelves(self, older_than_s: float) -> Iterator[list[str]]:
        """The names of the files that have been here for a while, a folder at a time."""
        for shelf in self.folder.glob("???"):
            names = []
            for file in shelf.iterdir():
                with suppress(FileNotFoundError):
                    if file.stat().st_mtime < time.time() - older_than_s:
                        names.append(f"{shelf.name}/{file.name}")
            yield names


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
