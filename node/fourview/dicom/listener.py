"""The storage and verification SCP."""

from pathlib import Path

from fourview.dicom.inbox import Inbox
from fourview.dicom.settings import ListenerSettings


class Listener:
    def __init__(self, settings: ListenerSettings, inbox: Inbox, *, incoming: Path) -> None:
        raise NotImplementedError

    def start(self) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError
