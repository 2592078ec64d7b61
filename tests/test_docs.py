"""The manual's examples run, its commands and links exist, and its reference matches the code."""

import importlib
import inspect
import math
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
import typer.main
from astropy.io import fits

import bec_ray
from bec_ray import gpe, pgpe, sine_gordon, turbulence
from bec_ray.cli import build_app
from bec_ray.core.datasets import write_dataset
from bec_ray.imaging.camera import Camera
from bec_ray.phase.networks.config import NetworksConfig
from bec_ray.phase.networks.model import SHIPPED
from bec_ray.scenes.cold import ColdScene
from bec_ray.scenes.cold_box import ColdBoxScene
from bec_ray.scenes.cold_states import rotating_state
from bec_ray.sine_gordon.dataset import KIND
from bec_ray.sine_gordon.scan import Scan

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
TUTORIAL = DOCS / "tutorial.md"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
APP = typer.main.get_command(build_app())
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
each_module = pytest.mark.parametrize(
    "module", [bec_ray, gpe, pgpe, sine_gordon, turbulence], ids=lambda module: module.__name__
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    """The arguments of each `bec-ray` line in a page's shell examples."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    split = (shlex.split(line, comments=True) for line in lines)
    return [words[words.index("bec-ray") + 1 :] for words in split if "bec-ray" in words]


def run(arguments):
    assert not APP(arguments, standalone_mode=False), arguments


def write_shot(modes):
    """The folder and the lab's file of images.md, whose pixel of 0.1 µm is 0.0927 x₀."""
    Path("lab.toml").write_text(blocks(DOCS / "images.md", "toml")[0], "utf-8")
    Path("shots").mkdir()
    fits.writeto("shots/0001.fits", abs(pgpe.render(modes, pixel_x0=0.0927)) ** 2)


def test_the_tutorial_finds_the_decay_that_it_simulated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (simulate, analyse), names, true = blocks(TUTORIAL, "python"), {}, []
    released = gpe.Condensate.released

    def counted(cloud):
        true.append(turbulence.vortex_number(cloud.field.psi.numpy()).value)
        return released(cloud)

    monkeypatch.setattr(gpe.Condensate, "released", counted)
    exec(simulate, names)
    Path("lab.toml").write_text(blocks(TUTORIAL, "toml")[0], "utf-8")
    for arguments in commands(TUTORIAL):
        run(arguments)
    exec(analyse, names)
    means = np.reshape(true, (3, 4)).mean(axis=0)
    table = np.genfromtxt("report/summary.csv", delimiter=",", names=True)
    assert table["vortices"] == pytest.approx(means, abs=1) and means[-1] < means[0] / 2
    assert names["decay"].at(table["hold_ms"]) == pytest.approx(means, rel=0.25)
    assert 'id="decay"' in Path("report/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python") and p != TUTORIAL], ids=lambda p: p.name
)
def test_the_python_examples_run(page, tmp_path, monkeypatch, thermal_modes):
    monkeypatch.chdir(tmp_path)
    if page.name == "images.md":
        write_shot(thermal_modes[0])
    names = {"bec_ray": bec_ray}
    if page.name == "networks.md":
        names["image"] = abs(pgpe.render(thermal_modes[0])) ** 2
    if page.name == "cold-condensates.md":
        state = rotating_state(np.random.default_rng(0), 5)
        names["image"] = ColdScene(state, Camera(0.12, 0.1)).image
    given = {*names, "__builtins__"}
    for block in blocks(page, "python"):
        exec(block, names)
        if page.name == "fringes.md" and not Path("results").exists():
            run(commands(page)[0])
    assert set(names) > given


@pytest.mark.parametrize("name", ["README.md", "images.md", "training.md", "latent.md"])
def test_the_commands_that_need_no_ray_run(name, tmp_path, monkeypatch, thermal_modes):
    monkeypatch.chdir(tmp_path)
    page = next(page for page in PAGES if page.name == name)
    quick = "reconstruct", "report", "fringes", "encode", "infer"
    cheap = [c for c in commands(page) if c[0] in quick]
    assert cheap
    for arguments in cheap:
        command, source = arguments[0], Path(arguments[1])
        if source.suffix == ".npy":
            np.save(source, abs(pgpe.render(thermal_modes[0])) ** 2)
            shutil.copy(SHIPPED, SHIPPED.name)
        elif "--axial-hz" in arguments:
            source.mkdir()
            tifffile.imwrite(source / "shot_3_hold_20ms.tif", ColdBoxScene.draw(0).image)
        elif command == "reconstruct":
            write_shot(thermal_modes[0])
        elif command == "fringes":
            source.mkdir()
            pictures, _ = sine_gordon.simulate_pictures(sine_gordon.Setting(q=3.0), 30)
            for number, picture in enumerate(pictures):
                np.save(source / f"simulated-{number}.npy", picture)
        elif not source.exists():  # the page makes it with `sample`, on Ray
            scan = Scan(q=8.0, shots=100)
            write_dataset(source, KIND, scan.stored_config(), scan.table(0))
        run(arguments)
        assert any(Path(arguments[arguments.index("--out") + 1]).iterdir())


@each_page
def test_the_commands_parse(page):
    for words in commands(page):
        command = APP
        while hasattr(command, "commands") and words[0] != "--help":
            command = command.commands[words.pop(0)]
        if "--help" not in words:
            command.make_context(command.name, words)


def test_the_training_config_loads():
    NetworksConfig.from_dict(tomllib.loads(blocks(DOCS / "training.md", "toml")[0]))


@each_page
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def reference(module):
    text = (DOCS / "python.md").read_text("utf-8")
    return text.split(f"\n## `{module.__name__}`\n")[1].split("\n## ")[0]


@each_module
def test_the_reference_has_every_public_name(module):
    listed = re.findall(r"`(\w+)[`(]", reference(module))
    public = [name for name in module.__all__ if not inspect.ismodule(getattr(module, name))]
    assert set(public) - set(listed) == set()


@each_module
def test_the_reference_has_the_true_signatures(module):
    def parameters(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    text = reference(module)
    for name in module.__all__:
        if not inspect.isfunction(function := getattr(module, name)):
            continue
        stated = re.search(rf"`{name}\((.*?)\)`", text)[1]
        if "…" in stated:  # a table gives the rest
            assert set(inspect.signature(function).parameters) <= {
                *re.findall(r"`(\w+)`", text),
                *stated.split(", "),
            }, name
        else:
            written = eval(
                f"lambda {stated}: 0", {"pi": math.pi, "Camera": sine_gordon.Camera, "torch": torch}
            )
            assert parameters(written) == parameters(function), name


def test_the_names_that_the_reference_lists_by_module_exist():
    table = (DOCS / "python.md").read_text("utf-8").split("\n| Module |")[1]
    rows = re.findall(r"^\| `([\w.]+)` \| ([^|]+)", table, re.M)
    assert rows
    for module, names in rows:
        found = vars(importlib.import_module(f"bec_ray.{module}"))
        assert set(re.findall(r"\w+", names)) <= found.keys()
