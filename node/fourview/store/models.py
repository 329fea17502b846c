"""The site's models: their folders, which is active, and which scores in its shadow."""

import shutil
from pathlib import Path

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from fourview.errors import PermanentError
from fourview.model.bundle import MANIFEST, Bundle, patients_file
from fourview.store.tables import Activation, Event, Model, Verdict


def add(session: Session, bundle: Bundle, models: Path, actor: str) -> Model:
    """Copy a bundle in, with its private file of patients. Adding it again mends the copy."""
    identity = bundle.manifest.id
    known, target = session.get(Model, identity), models / identity
    if not (known and _is_whole(target)):
        target.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in (*bundle.manifest.checksums, MANIFEST):
            shutil.copyfile(bundle.folder / Path(name).name, target / Path(name).name)
    if patients_file(bundle.folder).exists() and not (known and patients_file(target).exists()):
        shutil.copy(patients_file(bundle.folder), patients_file(target))
    if known:
        return known
    model = Model(id=identity, demo=bundle.manifest.demo)
    session.add_all([model, Event(actor=actor, action="added a model", subject=identity)])
    session.flush()
    return model


def _is_whole(folder: Path) -> bool:
    try:
        Bundle.open(folder)
    except PermanentError:
        return False
    return True


def active(session: Session) -> str | None:
    return session.scalar(select(Activation.model).order_by(Activation.id.desc()).limit(1))


def shadow(session: Session) -> str | None:
    return session.scalar(select(Model.id).where(Model.shadow))


def named(session: Session, identity: str) -> Model:
    if model := session.get(Model, identity):
        return model
    raise PermanentError(f"the site has no model {identity}; `fourview model list` shows them")


def activate(session: Session, model: Model, actor: str, *, force: bool = False) -> None:
    doubtful = model.verdict not in (None, Verdict.PASSED)
    if doubtful and not force:
        raise PermanentError(
            f"the verdict on {model.id} is: {model.verdict}. Read its report; "
            "--force activates it all the same"
        )
    model.shadow = False
    if active(session) != model.id:
        action = "activated a model by force" if doubtful else "activated a model"
        session.add_all(
            [Activation(model=model.id), Event(actor=actor, action=action, subject=model.id)]
        )


def roll_back(session: Session, actor: str) -> str:
    """Return to the model that was active before this one."""
    last = session.scalars(select(Activation).order_by(Activation.id.desc()).limit(2)).all()
    if len(last) < 2:
        raise PermanentError("no model was active before this one")
    session.delete(last[0])
    named(session, last[1].model).shadow = False
    session.add(Event(actor=actor, action="rolled back to a model", subject=last[1].model))
    return last[1].model


def set_shadow(session: Session, model: Model | None, actor: str) -> None:
    if model and model.id == active(session):
        raise PermanentError(f"{model.id} is active, so it cannot be its own shadow")
    session.execute(update(Model).values(shadow=False))
    if model:
        model.shadow = True
    action = "set the shadow model" if model else "stopped the shadow model"
    session.add(Event(actor=actor, action=action, subject=model.id if model else ""))
