import io
import sys

import pytest

from bec_ray.cli import progress, run_plainly


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_what_a_console_cannot_encode_is_replaced(monkeypatch, encoding):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), encoding))
    run_plainly(lambda: print("λ in caf\udce9.npy", flush=True))
    assert b" in caf?.npy" in written.getvalue()


def test_a_note_names_the_commands_flags_and_leaves_columns_alone(monkeypatch, capsys):
    monkeypatch.setattr(progress, "FLAGS", {"tof_ms": "--tof-ms"})
    progress.say(["Scan of tof_ms. Give `tof_ms` to `infer`."])
    assert capsys.readouterr().out == "Scan of tof_ms. Give --tof-ms to `infer`.\n"
