import errno
import os
import zlib

import pytest
from pydicom.uid import ExplicitVRLittleEndian

from fourview.dicom.incoming import incoming_file


def test_the_digest_is_the_data_sets_crc_and_size(tmp_path):
    data = os.urandom(5_000_000)
    with incoming_file(tmp_path, "1.2", "1.3", ExplicitVRLittleEndian) as file:
        for start in range(0, len(data), 99_999):
            file.write(data[start : start + 99_999])
        file.sync()
        assert file.digest == f"{zlib.crc32(data):08x}-5000000"
        assert file.path.read_bytes().endswith(data)


def test_a_failed_write_that_only_an_early_sync_hears_of_is_not_lost(tmp_path, monkeypatch):
    failures = [OSError(errno.EIO, "Input/output error")]

    def fsync(descriptor):
        if failures:
            raise failures.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    with (
        pytest.raises(OSError, match="Input/output"),
        incoming_file(tmp_path, "1.2", "1.3", ExplicitVRLittleEndian) as file,
    ):
        for _ in range(5):
            file.write(bytes(2**20))
        file.sync()
    assert list(tmp_path.iterdir()) == []
