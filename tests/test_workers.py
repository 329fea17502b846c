import os
import signal
import time

import psutil
import pytest

from fourview.errors import UnreadableImage
from fourview.workers import Workers


def test_values_and_errors_come_back_from_one_lasting_process():
    with Workers(1) as workers:
        process = workers.submit(os.getpid).result()
        with pytest.raises(ValueError, match="invalid literal"):
            workers.submit(int, "x").result()
        assert workers.submit(os.getpid).result() == process != os.getpid()
    assert not psutil.pid_exists(process)


def test_a_crash_costs_only_its_own_call():
    with Workers(1) as workers:
        crash, later = workers.submit(signal.raise_signal, signal.SIGKILL), workers.submit(abs, -3)
        with pytest.raises(UnreadableImage, match="crashed or hung"):
            crash.result()
        assert later.result() == 3


def test_a_hang_is_ended_and_leaves_no_process():
    before = set(psutil.Process().children())
    with Workers(1, timeout_s=0.3) as workers:
        with pytest.raises(UnreadableImage, match="crashed or hung"):
            workers.submit(time.sleep, 600).result()
        left = set(psutil.Process().children()) - before
        assert not [each for each in left if "--multiprocessing-fork" in each.cmdline()]


@pytest.mark.parametrize(("number", "survives"), [(signal.SIGKILL, False), (signal.SIGTERM, True)])
def test_a_signal_between_calls_costs_none(number, survives):
    with Workers(1) as workers:
        process = workers.submit(os.getpid).result()
        os.kill(process, number)
        assert (workers.submit(os.getpid).result() == process) == survives
