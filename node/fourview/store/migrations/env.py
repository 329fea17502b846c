"""Alembic's entry point. `Database` hands it an open transaction."""

from typing import Any, Literal

from alembic import context

from fourview.store.tables import Base, Json


def _render(kind: str, item: Any, _: object) -> str | Literal[False]:
    return "sa.Text()" if kind == "type" and isinstance(item, Json) else False


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,
    render_item=_render,
)
context.run_migrations()
