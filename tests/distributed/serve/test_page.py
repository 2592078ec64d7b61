"""The page in a real browser, as a new user meets it."""

import csv
import io
import re
import zipfile

import numpy as np
import pytest
import typer.main

import bec_ray
from bec_ray import pgpe
from bec_ray.cli import build_app
from bec_ray.core.experiment import SIMULATING
from bec_ray.distributed.serve.config import ROUTES

PHONE = {"width": 400, "height": 800}


def outcome(page):
    """The headline or the refusal, once there is one."""
    return page.locator("#headline:visible, #status.error").inner_text()


def give(page, *files):
    page.set_input_files("#file", files)
    return outcome(page)


def again(page, form="reconstruct"):
    page.click(f"#{form} > p > button")
    return outcome(page)


def test_a_folder_becomes_a_report_from_which_any_shot_opens(serve, page, thermal_modes, tmp_path):
    (run := tmp_path / "Läuf 1").mkdir()
    counts = []
    for number, modes in enumerate(thermal_modes[:4]):
        image = abs(pgpe.render(modes, (128, 128), 0.125)) ** 2
        (folder := run / f"hold_{10 * (1 + number // 2)}ms").mkdir(exist_ok=True)
        np.save(folder / f"J={number % 2}_<b>{'long' * 30}.npy", image)
        counts.append(len(bec_ray.reconstruct(image, pixel_x0=0.125).vortices))
    (run / "broken.npy").write_bytes(b"\x93NUMPY")
    (run / "lab.toml").write_text("pixel_x0 = 0.125")
    page.goto(serve())
    page.evaluate(
        """() => new MutationObserver((changes) => (window.said ??= []).push(...changes.map(
            (change) => change.addedNodes[0]?.data))).observe($("status"), { childList: true })"""
    )
    page.set_input_files("#folder", run)
    assert outcome(page) == "Läuf 1: 4 certified, 1 failed"
    assert any(said.startswith("3 of 5 shots") for said in filter(None, page.evaluate("said")))
    assert page.inner_text("#failures").startswith("Läuf 1/broken.npy: this .npy file is trunc")
    report = page.frame_locator("#report")
    assert "broken.npy" in report.locator("#problems").inner_text()
    report.locator("#sheet button").first.click()
    assert "<b>long" in report.locator("dialog[open]").inner_text()
    assert "bec-ray-run-" not in page.frames[1].content()

    def download(name):
        with page.expect_download() as started:
            page.click(f"text=Download {name}")
        return started.value.path().read_bytes()

    def means(by):
        lines = csv.DictReader(download("summary.csv").decode().splitlines())
        return {line[by]: float(line["vortices"]) for line in lines if line[by]}

    assert means("hold_ms") == {"10": np.mean(counts[:2]), "20": np.mean(counts[2:])}
    page.click("#choices >> text='J'")
    outcome(page)
    assert means("J") == {"0": np.mean(counts[::2]), "1": np.mean(counts[1::2])}
    assert page.fetched.count(f"{serve()}/runs") == 1  # the files were sent once
    names = zipfile.ZipFile(io.BytesIO(download("results.zip"))).namelist()
    assert sum(name.endswith(".npz") for name in names) == 4 and "report.html" in names
    assert all(url.startswith((serve(), "data:", "blob:")) for url in page.fetched)


def test_a_refusal_names_the_pages_field_and_offers_the_choice(serve, page, cloud, tmp_path):
    np.savez(file := tmp_path / "two.npz", first=np.ones((20, 20)), second=cloud[0])
    np.save(stack := tmp_path / "stack.npy", [cloud[0]] * 5)
    page.goto(serve())
    assert "“Pixel size in oscillator lengths (x₀)”" in give(page, file)
    page.fill("#offer [name=pixel_x0]", "0,125")
    assert "“Pixel size in oscillator lengths (x₀)”: input should" in again(page, "offer")
    page.fill("#offer [name=pixel_x0]", "0.125")
    refusal = again(page, "offer")
    assert "“Array to read”" in refusal and not re.search("--|`", refusal)
    page.click("#choices >> text=second (128 × 128)")
    assert outcome(page).startswith("two.npz: certified")
    assert "The files (1 set)" in page.inner_text("#reconstruct .groups")
    page.click("#reconstruct >> text=The files")
    page.fill("#reconstruct [name=array]", "")
    assert "set “Stack” if" in give(page, stack)
    assert page.locator("#offer [name=stack]").is_visible()


@pytest.mark.parametrize(
    ("route", "found"),
    list(zip(ROUTES, ["certified", "fringes", "200 shots", "thermal"], strict=True)),
)
def test_each_tab_has_an_example_that_a_phone_can_read(route, found, serve, page, tmp_path_factory):
    (lab := tmp_path_factory.getbasetemp() / "unlike.toml").write_text("roi = [500, 0, 9, 9]")
    page.set_viewport_size(PHONE)
    page.goto(f"{serve(lab=str(lab))}/#tab={route}")
    page.locator("[data-example]:visible").first.click()
    assert re.match(rf"Simulated \S+: {found}", outcome(page))
    # At 200 dots an inch, its 10-point text is then over 12 pixels high.
    assert page.evaluate("$('picture').decode().then(() => $('picture').naturalWidth)") == 800
    assert page.locator("#picture").bounding_box()["width"] > 350
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    if route == "infer":
        assert "80% interval" in page.inner_text("#words")
        assert "80% interval" in page.inner_text("#table")


def test_an_examples_settings_are_not_taken_for_the_users_own(serve, page, phases, tmp_path):
    np.save(file := tmp_path / "mine.npy", phases)
    page.goto(f"{serve()}/#tab=encode")
    page.fill("#encode [name=psf_um]", "2.9")
    page.click("[data-example]:visible")
    assert outcome(page).endswith("200 shots")
    assert "Give “Pixel size along the gas (µm)”" in give(page, file)
    assert page.input_value("#encode [name=psf_um]") == "2.9"


def test_back_and_forward_keep_the_tab_and_its_form_together(serve, page):
    def shown():
        forms = page.locator("form:visible").evaluate_all("(forms) => forms.map((f) => f.id)")
        return page.input_value("[name=route]:checked"), *forms

    page.goto(serve())
    page.check("[value=fringes]")
    page.check("[value=infer]")
    page.click("text=HTTP interface")
    page.wait_for_url("**/docs")
    for route in ("infer", "fringes", "reconstruct"):
        page.go_back()
        page.locator(f"#{route}").wait_for()
        assert shown() == (route, route)
    page.go_forward()
    page.reload()
    assert shown() == ("fringes", "fringes")


def test_a_users_mistake_is_not_blamed_on_the_server(serve, page, cloud, tmp_path):
    np.save(file := tmp_path / "shot.npy", cloud[0][:50, :50])
    np.save(large := tmp_path / "large.npy", cloud[0])
    (hidden := tmp_path / ".DS_Store").touch()
    (lab := tmp_path / "lab.toml").write_text("pixel_mu = 1")
    page.goto(serve("a" * 16, max_body_mb=0.05, max_run_mb=0.1))
    for token in ("", "wrong", "“ä" * 8):
        page.fill("#token", token)
        assert "token, which is its BEC_RAY_TOKEN" in give(page, file)
    page.fill("#token", "a" * 16)
    assert "the server takes 0.1 MB. Split it." in give(page, large)
    assert "no files" in give(page, hidden)
    assert "Did you mean 'pixel_um'" in give(page, lab)
    assert "pixel size" in give(page, file)
    file.unlink()
    assert "shot.npy was changed, moved or locked" in again(page)
    page.context.set_offline(True)
    np.save(file, cloud[0][:50, :50])
    assert "Check that the server is running" in give(page, file)


def test_the_page_has_every_setting_of_the_commands(serve, page):
    commands = typer.main.get_command(build_app()).commands
    # Where results go and where the work is done; lab.toml is dropped on the page
    elsewhere = {"out", "overwrite", "watch", "pictures", "ray", "actors", "address", "config"}
    unused = {"fringes": {"psf_um"}, "infer": {"model"}}  # only stored; the VAE of the drift
    page.goto(serve())
    for route in ROUTES:
        flags = (p for p in commands[route].params if p.param_type_name == "option")
        wanted = {p.name for p in flags if p.rich_help_panel != SIMULATING} - elsewhere
        fields = page.locator(f"#{route} [name]").evaluate_all("(all) => all.map((f) => f.name)")
        assert wanted - set(fields) == unused.get(route, set())
    assert page.locator("#reconstruct [name=axial_hz]").is_visible()
