"""Each device's drift tests, and the alarms that they raise."""

import random
from array import array
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean

from sqlalchemy import select
from sqlalchemy.orm import Session

from fourview.imaging.header import Device
from fourview.monitoring.measures import PRIORITY_RATE
from fourview.monitoring.shifts import Watch
from fourview.store import alerts
from fourview.store.database import lock
from fourview.store.tables import AlertKind, Observation, StoredWatch

_PLOTTED_EXAMS, _MOST_POINTS = 1500, 60


@dataclass(frozen=True)
class Chart:
    device: str
    measure: str
    points: list[tuple[datetime, float]]
    """Means of runs of exams."""
    baseline: float | None
    alarm: bool


def observe(
    session: Session, device: Device, study_uid: str, values: Mapping[str, tuple[str, float]]
) -> None:
    """Add one exam. `values` gives, by measure, the context of its baseline and its value.

    While a device has an alarm its tests rest. Once that is cleared, they learn a new baseline.
    """
    name = device.name
    lock(session, f"device {name}")
    rows = {row.measure: row for row in session.scalars(select(StoredWatch).filter_by(device=name))}
    if not rows:
        _notice_upgrade(session, device)
    session.add(Observation(device=name, values={m: value for m, (_, value) in values.items()}))
    if name in alerts.subjects(session, AlertKind.DRIFT) and rows:
        return
    reviewed = any(_watch(row).shift for row in rows.values())
    chances, shifts = random.Random(study_uid), []
    for measure, (context, value) in values.items():
        row = rows.get(measure) or StoredWatch(device=name, measure=measure)
        watch = _watch(row) if row.context == context and not reviewed else Watch()
        watch = watch.after(value, chances.random(), rare=measure == PRIORITY_RATE)
        row.context, row.baseline = context, watch.baseline.tobytes()
        row.rise, row.fall = watch.rise, watch.fall
        session.add(row)
        shifts += [f"{measure} has {watch.shift}"] if watch.shift else []
    if shifts:
        message = f"{'; '.join(shifts)} on this device, which gets no low until this is cleared"
        alerts.raise_alert(session, AlertKind.DRIFT, name, message)


def charts(session: Session) -> list[Chart]:
    held, found = alerts.subjects(session, AlertKind.DRIFT), []
    watches = session.scalars(select(StoredWatch).order_by(StoredWatch.device)).all()
    for device in dict.fromkeys(row.device for row in watches):
        query = select(Observation.time, Observation.values).filter_by(device=device)
        recent = session.execute(query.order_by(Observation.id.desc()).limit(_PLOTTED_EXAMS)).all()
        size = max(5, len(recent) // _MOST_POINTS)
        runs = [recent[start : start + size] for start in range(0, len(recent), size)][::-1]
        for row in (row for row in watches if row.device == device):
            series = [
                (run[0][0], [v[row.measure] for _, v in run if row.measure in v]) for run in runs
            ]
            points = [(time, fmean(values)) for time, values in series if values]
            watch = _watch(row)
            alarm = device in held and watch.shift is not None
            found.append(Chart(device, row.measure, points, fmean(watch.baseline), alarm))
    return found


def _watch(row: StoredWatch) -> Watch:
    return Watch(array("d", row.baseline), row.rise, row.fall)


def _notice_upgrade(session: Session, device: Device) -> None:
    """New software makes a new device, whose own baseline could never show what it changed."""
    unit = Device(device.maker, device.model).name
    same_unit = (StoredWatch.device == unit) | StoredWatch.device.startswith(
        f"{unit} / ", autoescape=True
    )
    if earlier := session.scalar(select(StoredWatch.device).where(same_unit).limit(1)):
        message = f"this is {earlier} with other software; it gets no low until this is cleared"
        alerts.raise_alert(session, AlertKind.DRIFT, device.name, message)
