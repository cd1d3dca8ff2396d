"""Time and memory of `edgecount report` on a large trial, and on one a tenth of its size.

python benchmarks/survey_speed.py [--keep DIR]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from fields import Drive, row, write_plots

PLOTS_IN_ROW, PLOT_M, ALLEY_M, IN_ROW, FPS = 40, 10, 1, 250, 30


def write_trial(folder: Path, plots: int) -> None:
    """Two-row plots of 500 objects, in one run at 1 m/s, with 30 frames and 10 fixes a second."""
    rows, pitch_m = 2 * plots // PLOTS_IN_ROW, PLOT_M + ALLEY_M
    places = {
        f"{v // 2 + 1}-{at + 1}": (at * pitch_m, v + 0.5, PLOT_M, 2)
        for v in range(0, rows, 2)
        for at in range(PLOTS_IN_ROW)
    }
    write_plots(folder / "plots.geojson", places, variety="Standard")
    crop = [
        row(v, at * pitch_m + 0.1, at * pitch_m + PLOT_M - 0.1, IN_ROW)
        for v in range(rows)
        for at in range(PLOTS_IN_ROW)
    ]
    drive = Drive(np.concatenate(crop), -2, -0.5)
    for v in range(rows):
        drive.to(-2 if v % 2 else PLOTS_IN_ROW * pitch_m + 1).lane(v + (0.5 if v % 2 else 1.5))
    drive.write(folder / "run", drive.fixes(per_s=10), fps=FPS, side="left")
    counts = "".join(f"{name},{700 + 9 * at}\n" for at, name in enumerate(list(places)[:10]))
    (folder / "hand.csv").write_text(f"plot,count\n{counts}")


def measure(folder: Path, plots: int) -> None:
    folder.mkdir(parents=True)
    with ProcessPoolExecutor(1) as pool:  # or the report would start from this process's peak of memory
        pool.submit(write_trial, folder, plots).result()
    options = "--plots plots.geojson --hand-counts hand.csv --boll-weight 4.5 --row-spacing 1 --out report --json"
    started_s = time.monotonic()
    command = [sys.executable, "-m", "edgecount", "report", "run", *options.split()]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as report:
        found, usage = json.load(report.stdout), os.wait4(report.pid, 0)[2]
    right = sum(plot["count"] == 2 * IN_ROW for plot in found["plots"])
    print(
        f"{found['count']:,} objects, {plots:,} plots ({right:,} exactly right): {time.monotonic() - started_s:.1f} s, "
        f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB, "
        f"a page of {(folder / 'report/report.html').stat().st_size / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the trials and their reports")
    keep = parser.parse_args().keep
    with tempfile.TemporaryDirectory() as scratch:
        for count in (200, 2000):
            measure((keep or Path(scratch)) / str(count), count)
