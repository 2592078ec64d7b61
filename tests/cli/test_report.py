import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from imagecodecs import png_decode
from playwright.sync_api import sync_playwright

import bec_ray
from bec_ray import InputError, turbulence
from bec_ray.cli import build_app
from bec_ray.plots import report as reports

LAB = {"pixel_um": 0.5, "tof_ms": 0}
Z = np.arange(48) + 1j * np.arange(48)[:, None] - 24 - 24j
HOSTILE = "<img src=x onerror=document.title=1>{{ 7 }}$_{ &amp; <!--<script>"


def field(count):
    psi = 1 - np.tanh(abs(Z) - 20) + 0j
    for number in range(count):
        z = Z - (6 + number) * np.exp(2.4j * number) - 0.3 - 0.2j
        psi *= (z if number % 3 else z.conj()) / np.sqrt(abs(z) ** 2 + 1)
    return psi


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Holds of 5, 10, 20 and 100 ms, with a shot that fails and one that is undetermined."""
    shots, out = tmp_path_factory.mktemp("shots"), tmp_path_factory.mktemp("results")
    for hold, counts in {5: (9, 10), 10: (6, 8), 20: (3, 4), 100: (0, 1)}.items():
        for count in counts:
            np.save(shots / f"shot_{count}_hold_{hold}ms.npy", field(count))
    np.save(shots / "empty_hold_5ms.npy", 0 * field(0))
    np.save(shots / "unlabelled.npy", field(2))
    (shots / "cut_hold_10ms.npy").write_bytes(b"\x93NUMPY")
    bec_ray.reconstruct_files(shots, out, pictures=False, **LAB)
    return out


def report(*arguments):
    return build_app()(["report", *map(str, arguments)], standalone_mode=False)


def summary(folder):
    with (folder / "summary.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_table_has_a_line_for_each_value_and_agrees_with_the_calls(results, tmp_path, capsys):
    assert not report(results, "--by", "HOLD_MS", "--out", tmp_path)
    lines = summary(tmp_path)
    names = "hold_ms", "shots", "undetermined", "failed", "vortices"
    assert [[float(line[name]) for name in names] for line in lines] == [
        [5, 2, 1, 0, 9.5],
        [10, 2, 0, 1, 7],
        [20, 2, 0, 0, 3.5],
        [100, 2, 0, 0, 0.5],
    ]
    first = turbulence.read_run(results).groups()[5]
    assert float(lines[0]["vortex_energy_low"]) == turbulence.vortex_energy(first).low
    assert float(lines[0]["dipoles"]) == turbulence.clustering(first).dipoles.value
    assert float(lines[0]["spacing_um"]) == turbulence.lattice(first).spacing.value
    assert turbulence.kinetic_spectra(first, k=[1]).shots == 2
    groups = turbulence.read_run(results).groups()
    assert turbulence.fit_decay([*groups], [*groups.values()]).half_life.value == pytest.approx(
        bec_ray.report(results).decay.half_life.value
    )
    assert lines[-1]["sign_correlation"] == ""
    assert "1 undetermined, 1 failed, 1 with no value of hold_ms" in capsys.readouterr().out
    with pytest.raises(InputError, match="already exists"):
        report(results, "--out", tmp_path)


def test_a_damaged_result_is_listed_and_a_folder_given_twice_counts_once(results, tmp_path):
    (tmp_path / "bad.npz").write_bytes(b"PK")
    made = bec_ray.report([results, tmp_path, results])
    assert len(made.run) == 12 and "bad.npz" in made.run.damaged[0]
    for given, words in (([tmp_path], "no results"), ([results, "--by", "x"], "'hold_ms'")):
        with pytest.raises(InputError, match=words):
            report(*given, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("values", "groups"),
    [
        ([0.3, 0.1 + 0.2, float(np.float32(0.3)), -2, "n/a", np.nan, None], {-2: 1, 0.3: 3}),
        (["b10", "b9", "b9", 3], {"3": 1, "b9": 2, "b10": 1}),
        ([True, False, True], {"False": 1, "True": 2}),
        ([1.8e9 + 0.25, 1.8e9 + 0.5], {1.8e9 + 0.25: 1, 1.8e9 + 0.5: 1}),
    ],
)
def test_equal_settings_are_one_group(values, groups):
    result = bec_ray.reconstruct(field(1), **LAB)
    run = turbulence.read_run(replace(result, shot={"variables": {"v": v}}) for v in values)
    assert [(value, len(own)) for value, own in run.groups("v").items()] == list(groups.items())
    assert run.summary("v")["shots"].to_pylist() == list(groups.values())


def test_a_users_text_stays_text(tmp_path):
    result, by = bec_ray.reconstruct(field(3), **LAB), f"={HOSTILE}"
    shots = [
        replace(result, shot={"file": HOSTILE, "variables": {by: value}})
        for value in ("=1+1", "</script>$_{")
    ]
    bec_ray.report(shots, by, failures={"\udce9<b>.tif": HOSTILE}).save(tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<img src=x" not in page and "<b>.tif" not in page and page.count("</script>") == 2
    data = json.loads(re.search(r'id="run">(.*?)</script>', page)[1])
    assert data["shots"][0]["name"] == HOSTILE
    assert [line[f"'{by}"] for line in summary(tmp_path)] == ["</script>$_{", "'=1+1"]


def test_a_watch_waits_for_results_and_reads_each_once(results, tmp_path, monkeypatch):
    folder, out, told, read = tmp_path / "later", tmp_path / "out", [], []
    peek = bec_ray.Reconstruction.peek

    def turns():
        folder.mkdir()
        yield shutil.copy(results / "unlabelled.npz", folder)
        yield shutil.copy(results / "shot_9_hold_5ms.npz", folder)
        assert '"live":true' in (out / "report.html").read_text("utf-8")
        shutil.copy(results / "shot_6_hold_10ms.npz", folder)
        raise KeyboardInterrupt

    def counted(path, **keywords):
        read.append(path)
        return peek(path, **keywords)

    turn = turns()
    monkeypatch.setattr(reports.time, "sleep", lambda _: next(turn))
    monkeypatch.setattr(bec_ray.Reconstruction, "peek", counted)
    reports.follow([folder], out, "hold_ms", told.append)
    assert "no results yet" in told[0] and "no variable" in told[1] and "2 shots" in told[2]
    assert [line["vortices"] for line in summary(out)] == ["9", "6"] and len(read) == 3
    assert '"live":false' in (out / "report.html").read_text("utf-8")


@pytest.fixture
def page():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    launch = {"executable_path": program, "args": ["--host-resolver-rules=MAP * ~NOTFOUND"]}
    with sync_playwright() as playwright, playwright.chromium.launch(**launch) as browser:
        yield browser.new_page(viewport={"width": 400, "height": 760})


def test_a_shot_opens_with_its_marks_on_its_cores_in_a_phones_browser(results, tmp_path, page):
    odd = replace(bec_ray.reconstruct(field(1), **LAB), shot={"file": HOSTILE})
    bec_ray.report([results, odd]).save(tmp_path)
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(address := (tmp_path / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    assert page.locator("#problems button").all_inner_texts() == [
        "empty_hold_5ms.npz",
        "cut_hold_10ms.npy",
    ]
    page.locator("#name").press_sequentially("ONERROR")
    page.click("#sheet button")
    assert page.inner_text("#title") == HOSTILE and page.title() == "Vortices against hold_ms"
    frame = page.locator("#large svg").bounding_box()
    ring = page.locator("#large .mark").bounding_box()
    assert frame["width"] > 360 and ring["width"] < 70
    page.uncheck("#marks")
    seen = png_decode(page.screenshot())[..., 0]
    left, top = round(ring["x"]), round(ring["y"])
    within = seen[top : top + round(ring["height"]), left : left + round(ring["width"])]
    assert within.min() < 100 and within.max() > 220 and not page.locator("#large .mark").count()
    assert [url for url in fetched if not url.startswith("data:")] == [address]
