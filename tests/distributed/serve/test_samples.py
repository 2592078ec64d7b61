"""The examples of /docs, run as they are shown."""

import html
import re
import shutil
import subprocess

import httpx
import pytest

TOKEN = "a" * 16
PRINTED = {
    "/reconstruct": "certified", "/fringes": "0.", "/encode": "0.", "/infer": "'thermal'|thermal ",
    "/runs": "certified", "/lab": "80,125", "/examples/{name}": r"\d{5} bytes", "/health": "ok",
}  # fmt: skip


@pytest.mark.parametrize(("language", "token"), [("curl", TOKEN), ("Python", None)])
def test_the_examples_work_as_shown(language, token, serve, tmp_path, monkeypatch, capfd):
    if language == "curl" and not (shutil.which("curl") and shutil.which("sh")):
        pytest.skip("needs curl")
    monkeypatch.setenv("BEC_RAY_TOKEN", TOKEN)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    sections = httpx.get(f"{serve(token)}/docs", trust_env=False).text.split("<h2><code>")[1:]
    printed = {}
    for section in sections:
        path = section.split("<")[0].split()[1]
        if path.startswith("/runs/"):  # whose example is that of /runs
            continue
        source = html.unescape(re.search(f'lang="{language}".*?>(.*?)</pre>', section, re.S)[1])
        if language == "curl":
            subprocess.run(["sh", "-ec", source], cwd=tmp_path, check=True)
        else:
            exec(source, {})
        printed[path] = capfd.readouterr().out.replace('"', "'")
    assert printed.keys() == PRINTED.keys()
    assert [path for path in printed if not re.search(PRINTED[path], printed[path])] == []
    if language == "curl":
        assert "energy" in (tmp_path / "report.html").read_text("utf-8")
