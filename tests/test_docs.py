"""The manual's Python examples run, its commands and flags exist, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import typer.main
from astropy.io import fits

import bec_ray
from bec_ray import pgpe
from bec_ray.cli import build_app
from bec_ray.imaging.camera import Camera
from bec_ray.pgpe.cold_states import rotating_state
from bec_ray.phase.flow.cases import ColdCase

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_python_examples_run(page, tmp_path, monkeypatch, thermal_modes):
    monkeypatch.chdir(tmp_path)
    if page.name == "images.md":
        Path("lab.toml").write_text(blocks(page, "toml")[0], "utf-8")
        Path("shots").mkdir()
        fits.writeto("shots/0001.fits", abs(pgpe.render(thermal_modes[0], pixel_x0=0.0927)) ** 2)
    names = {"bec_ray": bec_ray}
    if page.name == "networks.md":
        names["image"] = abs(pgpe.render(thermal_modes[0])) ** 2
    if page.name == "cold-condensates.md":
        state = rotating_state(np.random.default_rng(0), 5)
        names["image"] = ColdCase(state, Camera(0.12, 0.1)).image
    given = {*names, "__builtins__"}
    for block in blocks(page, "python"):
        exec(block, names)
        if page.name == "fringes.md" and not Path("results").exists():
            build_app()(shlex.split(blocks(page, "sh")[0])[1:], standalone_mode=False)
    assert set(names) > given


@each_page
def test_the_commands_and_their_flags_exist(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    for line in lines:
        words = shlex.split(line, comments=True)
        if "bec-ray" not in words:
            continue
        command, words = typer.main.get_command(build_app()), words[words.index("bec-ray") + 1 :]
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        flags = {flag for option in command.params for flag in option.opts + option.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= flags, line


@each_page
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
