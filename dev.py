"""Set up `.venv` with adlab and its tools, then run one of them. It needs nothing but Python.

python3 dev.py lab     open the lynx and hare notebook in JupyterLab
python3 dev.py test    run the tests
python3 dev.py lint    run ruff and mypy

Further arguments go to JupyterLab or pytest.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
COMMANDS = {
    "lab": [["jupyterlab", "notebooks/lynx-hare.ipynb"]],
    "test": [["pytest", "-n", "auto", "--dist", "loadfile"]],
    "lint": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]],
}


def run(*arguments: str) -> None:
    path = os.pathsep.join([str(PROGRAMS), os.environ.get("PATH", "")])  # So that kernels start in `.venv` too.
    status = subprocess.call([PROGRAMS / "python", "-m", *arguments], cwd=ROOT, env={**os.environ, "PATH": path})
    if status:
        sys.exit(status)


def set_up() -> None:
    installed, wanted = ENVIRONMENT / "installed.toml", (ROOT / "pyproject.toml").read_bytes()
    if not installed.exists() or installed.read_bytes() != wanted:
        print("Installing adlab and its tools in .venv ...", flush=True)
        venv.create(ENVIRONMENT, with_pip=True)
        run("pip", "install", "--quiet", "--disable-pip-version-check", "--editable", ".[test,lint]")
        installed.write_bytes(wanted)


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("adlab needs Python 3.11 or later.")
    set_up()
    for command in COMMANDS[sys.argv[1]]:
        run(*command, *sys.argv[2:])


if __name__ == "__main__":
    main()
