"""Installs adlab as a user would, and takes the first lesson in Chromium.

It downloads and takes minutes, so pytest does not collect it: run `python3 dev.py installed`.
"""

import contextlib
import os
import secrets
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from lab import chromium, open_stage, server_address
from playwright.sync_api import expect

ROOT = Path(__file__).parents[2]


def built_wheel(folder):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    return wheel.as_uri()


def git_url(_):
    return ROOT.as_uri().replace("file://", "git+file://localhost", 1)  # Older pips insist on a host.


def new_environment(folder):
    """The variables for a virtual environment whose path has only itself and git."""
    venv.create(folder / "env", with_pip=True)
    (folder / "tools").mkdir()
    for tool in ("git", "git-upload-pack"):
        (folder / "tools" / tool).symlink_to(shutil.which(tool))
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "JUPYTER"))}
    variables = inherited | {"PATH": f"{folder / 'env' / 'bin'}{os.pathsep}{folder / 'tools'}"}
    for name in "JUPYTER_CONFIG_DIR JUPYTER_DATA_DIR JUPYTER_RUNTIME_DIR IPYTHONDIR ADLAB_CACHE_DIR".split():
        variables[name] = str(folder / name.lower())
    assert not any(shutil.which(tool, path=variables["PATH"]) for tool in ("cc", "gcc", "clang", "ld", "node", "dot"))
    return variables


@contextlib.contextmanager
def tutorial(folder, variables):
    """Yields the address of the page that `adlab tutorial` would open."""
    token = secrets.token_hex(16)
    options = "--no-browser --allow-root --ip=127.0.0.1 --port=0 --expose-app-in-browser"
    offline = "--LabApp.extension_manager=readonly --LabApp.news_url=None"
    command = ["adlab", "tutorial", "--", *options.split(), *offline.split(), f"--IdentityProvider.token={token}"]
    with open(folder / "server.log", "w") as log:
        server = subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)
    try:
        yield f"{server_address(server, folder)}lab/tree/01-why-reverse-mode.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait(30)


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_the_first_notebook_runs_and_its_explorer_draws(source, tmp_path):
    variables = new_environment(tmp_path)
    install = ["pip", "install", "--quiet", "--no-compile", f"adlab[notebooks] @ {source(tmp_path)}"]
    subprocess.run(install, cwd=tmp_path, env=variables, check=True)
    where = ["python", "-c", "import adlab; print(adlab.__file__)"]
    assert subprocess.check_output(where, cwd=tmp_path, env=variables, text=True).startswith(str(tmp_path / "env"))

    with tutorial(tmp_path, variables) as address, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 8000})  # JupyterLab draws only cells in view.
        page.set_default_timeout(300_000)
        page.goto(address)
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )
        page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")

        outputs = page.locator(".jp-OutputArea-output")
        expect(outputs.filter(has_text="Not yet")).to_have_count(3, timeout=60_000)
        expect(page.locator("[data-mime-type$='stderr'], [data-mime-type$='error']")).to_have_count(0)
        expect(page.locator(".jp-RenderedImage img")).to_have_count(2)
        explorer = page.locator(".adlab[data-stage='reverse']")
        expect(explorer).to_contain_text("energy_reverse", timeout=60_000)
        open_stage(page.locator(".adlab"), "activity")  # This asks the kernel for a new graph.
        expect(page.locator(".adlab .xp-node").filter(has_text="active").first).to_be_visible(timeout=60_000)
