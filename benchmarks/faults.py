"""`python -m benchmarks.faults`: kill nodes and peers under traffic, then audit what arrived.

The seed fixes the women, the order of their views, the outages, and the work that each kill
waits for. An image that was acknowledged is never sent again, so a lost one stays lost.
"""

import argparse
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from benchmarks.fault_audit import Expected, Received, audit, expect, from_flag, from_report
from fourview.dicom.client import send_files
from fourview.store.tables import Delivery, RecordState, Study
from fourview_trainer.standins.ehr import Ehr
from fourview_trainer.standins.pacs import Pacs
from fourview_trainer.standins.ris import Ris
from tests.support.machine import eventually, free_port
from tests.support.node import Served, recent_phantom
from tests.support.postgres import Postgres
from tests.support.traffic import demo_bundle, is_idle, rows

SENDERS = 8
MOMENTS = ("receiving", "scoring", "delivering")
_PATIENCE_S = 300
_MOMENT_WITHIN_S = 8


@dataclass(frozen=True)
class Outcome:
    expected: dict[str, Expected]
    received: list[Received]
    counts: Counter[str]

    @property
    def faults(self) -> dict[str, int]:
        return audit(self.expected, self.received)


class Modalities(ThreadPoolExecutor):
    """Each keeps offering what was not acknowledged, to any node."""

    def __init__(self, nodes: list[Served]) -> None:
        super().__init__(SENDERS)
        self._nodes, self._closing = nodes, threading.Event()
        self.acknowledged: list[Path] = []
        self.exams: list[Future[None]] = []

    def examine(self, files: list[Path], seed: float) -> None:
        self.exams.append(self.submit(self._send, files, random.Random(seed)))

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self.shutdown(cancel_futures=True)

    def _send(self, files: list[Path], chance: random.Random) -> None:
        waiting, at_once = chance.sample(files, len(files)), chance.choice((1, 2, 4, 4))
        while waiting and not self._closing.is_set():
            batch = waiting[:at_once]
            errors = send_files(chance.choice(self._nodes).peer, batch, calling_ae="MODALITY")
            stored = [file for file, error in zip(batch, errors, strict=True) if error is None]
            self.acknowledged += stored
            waiting = [file for file in waiting if file not in stored]
            self._closing.wait(0.3 if any(errors) else 0)


class FaultRun(ExitStack):
    """One node on SQLite, or two on the PostgreSQL at `database` with one spool."""

    def __init__(self, folder: Path, bundle: Path, database: str | None, seed: int) -> None:
        super().__init__()
        self._folder, self._bundle, self._seed = folder, bundle, seed
        self._chance, self._counts = random.Random(seed), Counter[str]()
        self.pacs, self.ris, self.ehr = Pacs(free_port()), Ris(free_port()), Ehr(free_port())
        self._peers, self._up = {"PACS": self.pacs, "RIS": self.ris, "EHR": self.ehr}, set[str]()
        settings = {
            "data_dir": str(folder / "data"),
            "database": database,
            "destinations": [{"ae_title": "PACS", "port": self.pacs.port}],
            "ehr": {"port": self.ehr.port},
            "worklist": {"port": self.ris.port},
            "delivery": {"first_wait_s": 0.2, "longest_wait_s": 3},
        }
        self.nodes = [Served(folder / f"node{n}", **settings) for n in range(2 if database else 1)]
        self.nodes[0].run("model", "add", bundle, "--activate")

    def run(self, studies: int, kills: int) -> Outcome:
        exams = []
        for number in range(studies):
            phantom = recent_phantom(self._seed * studies + number)
            self.ehr.add(phantom.patient, phantom.facts)
            exams.append((phantom, phantom.write(self._folder / "sent" / phantom.accession)))
        expected = expect(self._bundle, exams)
        self.callback(self._leave_up, set())
        for node in self.nodes:
            self.enter_context(node)
        self._senders = self.enter_context(Modalities(self.nodes))
        for turn in range(kills):
            victim = self.nodes[turn % len(self.nodes)]
            self._kill(victim, MOMENTS[turn % 3], [files for _, files in exams[turn::kills]])
            if turn < kills - 1 or len(self.nodes) == 1:  # Else the other node must finish.
                victim.start()
        self._leave_up(set(self._peers))
        _until(self._is_finished, _PATIENCE_S)

        revisions = {row.identifier: row.revision for row in rows(self.nodes[0], select(Delivery))}
        received = [from_report(report) for report in self.pacs.received]
        received += [from_flag(flag, revisions) for flag in self.ris.flags]
        distinct = len({each.identifier for each in received})
        self._counts["images acknowledged"] = len(self._senders.acknowledged)
        self._counts["reports and flags"] = distinct
        self._counts["resends under the same identifier"] = len(received) - distinct
        self._counts["studies revised"] = len({r.study_uid for r in received if r.revision > 1})
        return Outcome(expected, received, self._counts)

    def _kill(self, victim: Served, moment: str, wave: list[list[Path]]) -> None:
        chance, name, senders = self._chance, victim.site.node, self._senders
        up = {peer for peer in self._peers if chance.random() > 0.3}
        self._leave_up(up | {chance.choice(("PACS", "RIS"))} if moment == "delivering" else up)
        if moment != "receiving":
            eventually(lambda: "loaded a model" in victim.log.read_text(), _PATIENCE_S)
        scoring = select(Study.uid).where(Study.claimed_by == name)
        delivering = select(Delivery.id).where(Delivery.claimed_by == name)
        inherited, delivered = set(rows(victim, scoring)), self._delivered()
        images = len(senders.acknowledged) + chance.randint(1, max(1, 2 * len(wave)))
        for files in wave:
            senders.examine(files, chance.random())
        reached = {
            "receiving": lambda: len(senders.acknowledged) >= images,
            "scoring": lambda: set(rows(victim, scoring)) - inherited,
            "delivering": lambda: self._delivered() > delivered and rows(victim, delivering),
        }
        _until(reached[moment], _MOMENT_WITHIN_S, every_s=0.005)
        time.sleep(chance.uniform(0, 0.05 if moment == "scoring" else 0.005))
        sending = not all(exam.done() for exam in senders.exams)
        victim.kill()
        with victim.log.with_name("earlier.log").open("a") as earlier:
            earlier.write(victim.log.read_text())
        victim.log.write_text("")
        self._counts["kills"] += 1
        self._counts["kills while images were being sent"] += sending
        self._counts["kills with a study in hand"] += bool(set(rows(victim, scoring)) - inherited)
        self._counts["kills with a delivery in hand"] += bool(rows(victim, delivering))

    def _delivered(self) -> int:
        return len(self.pacs.received) + len(self.ris.flags)

    def _leave_up(self, up: set[str]) -> None:
        for name in self._up - up:
            self._peers[name].stop()
        for name in up - self._up:
            self._peers[name].start()
        if up:
            self._counts.update(f"{name} outages" for name in self._up - up)
        self._up = up

    def _is_finished(self) -> bool:
        unanswered = select(Study.uid).where(Study.record == RecordState.UNANSWERED)
        sent = all(exam.done() for exam in self._senders.exams)
        return sent and not rows(self.nodes[0], unanswered) and is_idle(self.nodes[0])


def _until(condition: Callable[[], object], limit_s: float, every_s: float = 0.2) -> None:
    deadline = time.monotonic() + limit_s
    while not condition() and time.monotonic() < deadline:
        time.sleep(every_s)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=("sqlite", "postgresql"), help="default: both")
    parser.add_argument("--studies", type=int, default=500)
    parser.add_argument("--kills", type=int, default=51)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", type=Path, help="a bundle; by default the demo's is trained")
    parser.add_argument("--dir", type=Path, help="a new folder in which to keep data and logs")
    options, failed = parser.parse_args(), False
    if not 0 < options.kills <= options.studies:
        parser.error("--kills must be from 1 to the number of studies")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.dir or Path(scratch)).resolve()
        bundle = options.model or demo_bundle(folder)
        for kind in [options.database] if options.database else ["sqlite", "postgresql"]:
            with ExitStack() as stack:
                server = stack.enter_context(Postgres()) if kind == "postgresql" else None
                url = server.new_database() if server else None
                site = stack.enter_context(FaultRun(folder / kind, bundle, url, options.seed))
                outcome = site.run(options.studies, options.kills)
                faults = outcome.faults | ({"deadlocks": server.deadlocks} if server else {})
            print(f"{kind}: {options.studies} studies from {SENDERS} senders, seed {options.seed}")
            for name, count in (*sorted(outcome.counts.items()), *faults.items()):
                print(f"{count:8}  {name}", flush=True)
            failed |= any(faults.values())
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
