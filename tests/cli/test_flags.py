"""Every interface follows from the one declaration of an option."""

import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import typer.main

import bec_ray
from bec_ray.cli import build_app
from bec_ray.distributed.serve.keywords import KEYWORDS

APP = typer.main.get_command(build_app())
RELEASED = (Path(__file__).parent / "released_options.txt").read_text().splitlines()
NEW_KEY = '    etalon_um: float = option(5.0, "Etalon\'s period.", group=OPTICS, above=0)\n'
USES_THE_KEY = """
import bec_ray
from typer.testing import CliRunner
from bec_ray.cli import build_app
from bec_ray.distributed.serve import config, gateway, keywords

open("lab.toml", "w").write("etalon_um = 7")
assert bec_ray.Lab.of("lab.toml").experiment.optics.etalon_um == 7
for command in ("reconstruct", "plan"):
    shown = " ".join(CliRunner().invoke(build_app(), [command, "--help"]).output.split())
    assert "--etalon-um <float> Etalon's period. [µm; default: 5]" in shown
flagged = CliRunner().invoke(build_app(), "reconstruct a.npy --out out --etalon-um -1")
assert str(flagged.exception) == "--etalon-um must be above 0, got -1."
assert "etalon_um: Etalon's period." in bec_ray.reconstruct.__doc__
assert bec_ray.reconstruct([[0.0] * 16] * 16, pixel_x0=1, etalon_um=3).settings["etalon_um"] == 3
assert keywords.parse_query("reconstruct", b"etalon_um=2") == {"etalon_um": 2.0}
web = gateway.build_gateway({}, None, config.ServeConfig(), None)
from starlette.testclient import TestClient
page, docs = (TestClient(web).get(path).text for path in ("/", "/docs"))
assert "period (µm)" in page and "<code>etalon_um</code>" in docs
"""


def test_a_lab_key_that_is_added_in_one_place_reaches_every_interface(tmp_path):
    copy = shutil.copytree(Path(bec_ray.__file__).parent, tmp_path / "bec_ray", symlinks=True)
    file, last = copy / "core" / "experiment.py", "    saturation: float"
    file.write_text(file.read_text("utf-8").replace(last, NEW_KEY + last), "utf-8")
    subprocess.run([sys.executable, "-c", USES_THE_KEY], cwd=tmp_path, check=True)


@pytest.mark.parametrize("line", RELEASED, ids=lambda line: line.partition(":")[0])
def test_every_flag_and_http_keyword_of_the_first_release_remains(line):
    words, names = (part.split() for part in line.split(":"))
    if words[0] == "POST":
        assert set(names) <= KEYWORDS[words[1]].keys()
        return
    command = APP
    for word in words:
        command = command.commands[word]
    assert set(names) <= {flag for p in command.params for flag in p.opts + p.secondary_opts}


def test_the_command_names_its_release(capsys):
    APP(["--version"], standalone_mode=False)
    assert capsys.readouterr().out == f"bec-ray {version('bec-ray')}\n"


def test_help_begins_with_the_few_options_that_most_people_need(capsys):
    APP(["reconstruct", "--help"], standalone_mode=False)
    _, _, main, *groups = re.split(r"^\S.*:\n", capsys.readouterr().out, flags=re.M)
    first = re.findall(r"^  (--\S+)", main, re.M)
    assert {"--out", "--config", "--pixel-um", "--trap-hz", "--tof-ms"} < set(first)
    assert len(first) <= 12 and len(groups) > 5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            "reconstruct a --roi 1,2",
            "^--roi takes numbers with commas: x,y,width,height. Got '1,2'",
        ),
        ("reconstruct a --channel pink", "^--channel must be one of red, green, blue"),
        ("reconstruct a --magnification 5", "^Give --camera-pixel-um and --magnification together"),
        ("reconstruct a --config bad.toml", "^bad.toml: pixel_um must be above 0"),
        ("simulate --config good.toml --samples 0", "^--samples must be at least 1"),
        ("simulate --config good.toml --tolerance 1", "^--tolerance must be at most"),
        ("simulate --energy 20 --energy nan", "^--energy must be a finite number"),
        ("sample --q 1,x", "^--q takes numbers with commas"),
    ],
)
def test_a_mistake_is_named_as_it_was_typed(words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bad.toml").write_text("pixel_um = -1")
    Path("good.toml").write_text("seed = 1")
    with pytest.raises(bec_ray.InputError, match=message):
        APP([*words.split(), "--out", "out"], standalone_mode=False)
