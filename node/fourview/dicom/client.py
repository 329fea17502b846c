"""Verifying a peer, and sending objects to it."""

from collections.abc import Sequence
from pathlib import Path

from fourview.dicom.settings import Peer
from fourview.errors import FourviewError


def echo(peer: Peer, *, calling_ae: str) -> None:
    raise NotImplementedError


def store(peer: Peer, objects: Sequence[bytes], *, calling_ae: str) -> list[FourviewError | None]:
    raise NotImplementedError


def send_files(peer: Peer, paths: Sequence[Path], *, calling_ae: str) -> list[FourviewError | None]:
    raise NotImplementedError
