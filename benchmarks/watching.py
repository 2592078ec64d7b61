"""What a watch costs while nothing comes, and whether it keeps every shot of a reused name.

python benchmarks/watching.py
"""

import csv
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

FILES, IDLE_S, SHOTS, APART_S = 10_000, 30, 20, 0.3


def lines(table: Path) -> int:
    if not table.exists():
        return 0
    with table.open(encoding="utf-8") as file:
        return sum(1 for _ in csv.DictReader(file))


def main(scratch: Path) -> None:
    shots, table = scratch / "shots", scratch / "out" / "shots.csv"
    shots.mkdir()
    for number in range(FILES):
        np.save(shots / f"{number}.npy", np.zeros((8, 8)))
    flags = "--watch", "--no-pictures", "--pixel-x0=0.1", f"--out={table.parent}"
    command = [sys.executable, "-m", "bec_ray", "reconstruct", shots, *flags]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as watch:
        try:
            while lines(table) < FILES and watch.poll() is None:
                time.sleep(1)
            time.sleep(5)
            family, shares = [watch, *watch.children()], []
            for pause in (IDLE_S, 0):  # each call gives the share since the one before
                shares = [process.cpu_percent() for process in family]
                time.sleep(pause)
            print(f"Idle, with {FILES} files: {sum(shares):.1f}% of a core")
            for number in range(SHOTS):
                np.save(shots / "latest.npy", np.full((8, 8), 1.0 + number))
                time.sleep(APART_S)
            deadline = time.monotonic() + 60
            while lines(table) < FILES + SHOTS and time.monotonic() < deadline:
                time.sleep(1)
        finally:
            watch.send_signal(signal.SIGTERM)
    print(f"Of {SHOTS} shots under one name, {APART_S} s apart: {lines(table) - FILES} are listed")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        main(Path(place))
