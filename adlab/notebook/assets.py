"""The front end's files."""

from __future__ import annotations

from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel has them inside the package; a checkout, and so an editable install, beside it.
_FOLDER = _PACKAGE / "extension" if (_PACKAGE / "extension").is_dir() else _PACKAGE.parent / "extension"


@cache
def loader() -> str:
    return (_FOLDER / "loader.js").read_text(encoding="utf-8")


@cache
def modules() -> dict[str, str]:
    paths = sorted(_FOLDER.glob("*.js"))
    return {path.name: path.read_text(encoding="utf-8") for path in paths if path.name != "loader.js"}


@cache
def styles() -> str:
    return "\n".join(path.read_text(encoding="utf-8") for path in sorted(_FOLDER.glob("*.css")))
