"""Structured logs: one JSON object a line, on standard error, with no patient data."""

import json
import logging
import traceback
import warnings
from datetime import datetime

from fourview.errors import FourviewError

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_CHATTY = ("pydicom", "pynetdicom")  # They quote data sets, even in warnings.


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created)
            .astimezone()
            .isoformat("T", "milliseconds"),
            "level": record.levelname.lower(),
            "source": record.name,
            "message": record.getMessage(),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD},
        }
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            line["error"] = describe(error)
            line["trace"] = [f"{frame.filename}:{frame.lineno}" for frame in frames]
        return json.dumps(line, default=str)


def describe(error: BaseException) -> str:
    """Our own messages are safe to show. A library's may quote a patient's row or header."""
    if isinstance(error, FourviewError):
        return str(error)
    cause = error.strerror if isinstance(error, OSError) else None
    return f"{type(error).__name__}: {cause}" if cause else type(error).__name__


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("fourview").setLevel(logging.INFO)
    for name in _CHATTY:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        warnings.filterwarnings("ignore", module=name)
