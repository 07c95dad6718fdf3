"""Rendering of the package's Jinja2 templates to files."""

from functools import cache
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2


def render_template(template: str, path: Path, **values: object) -> None:
    path.write_text(_compile_template(template).render(values), "utf-8", "backslashreplace")


@cache
def _compile_template(template: str) -> jinja2.Template:
    import jinja2

    source = (resources.files("kaldiwrap.templates") / f"{template}.j2").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
        autoescape=template.endswith(".html"),
    )
    return environment.from_string(source)
