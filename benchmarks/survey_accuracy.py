"""How right a survey is: plot totals on rendered trials, and how often the 90% intervals hold the truth.

python benchmarks/survey_accuracy.py [--trials N] [--keep DIR]
"""

import argparse
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import edgecount
from edgecount.evaluation import field
from edgecount.survey.calibration import Correction

PLOTS = 60
KINDS = {
    # Bolls in a plot, their spread between plots, and the spread and the fall with crowding of the share that shows.
    "even": (150, 0.2, 0.0, 0.0),
    "varieties hide differently": (150, 0.2, 0.06, 0.0),
    "wide range of yields": (400, 0.45, 0.04, 0.0),
    "crowded plots hide more": (400, 0.3, 0.04, 0.1),
}


def coverage(kind: str, hand_counted: int, seeds: Iterable[int]) -> tuple[float, float]:
    """The share of other plots, and of field totals, inside their intervals."""
    bolls, spread, shown_spread, crowding = KINDS[kind]
    plots, totals = [], []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        grown = rng.poisson(bolls * rng.lognormal(0, spread, PLOTS))
        shown = (0.7 - crowding * np.log(grown / bolls) + rng.normal(0, shown_spread, PLOTS)).clip(0.2, 1)
        camera = (rng.binomial(grown, shown) + rng.poisson(0.02 * bolls, PLOTS)).astype(float)
        hand = (grown * rng.normal(1, 0.02, PLOTS)).round()
        fit = Correction(camera[:hand_counted], hand[:hand_counted])
        _, low, high = np.array([fit.predict(count) for count in camera[hand_counted:]]).T
        plots.append(np.mean((low <= hand[hand_counted:]) & (hand[hand_counted:] <= high)))
        _, low, high = fit.predict(camera[hand_counted:].sum())
        totals.append(low <= hand[hand_counted:].sum() <= high)
    return float(np.mean(plots)), float(np.mean(totals))


def score(folder: Path, truths: list[field.Truth], pictures: bool) -> tuple[list[float], list[bool]]:
    """Each plot's error, and for those not counted by hand whether the interval holds all that grew."""
    options = edgecount.RunOptions(
        detections=folder / "boxes.txt",
        gps=folder / "drive.nmea",
        start=field.START.isoformat(),
        side="left",
        **({} if pictures else {"size": field.SCENE.size, "fps": field.SCENE.fps}),
    )
    run = edgecount.run(folder / "drive.mp4" if pictures else None, options, out=folder / f"run-{pictures}").folder
    choices = edgecount.SurveyOptions(plots=folder / "plots.geojson", hand_counts=folder / "hand-counts.csv")
    pairs = list(zip(edgecount.survey_plots(run, choices).plots, truths, strict=True))
    errors = [abs((plot.count or 0) / truth.visible - 1) for plot, truth in pairs]
    others = [(plot.corrected or (0, 0, 0), truth.grown) for plot, truth in pairs if plot.hand_count is None]
    return errors, [low <= grown <= high for (_, low, high), grown in others]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=8, help="rendered trials, of about 30 s each")
    parser.add_argument("--keep", help="a folder in which to leave them")
    arguments = parser.parse_args()
    print("| Field | " + " | ".join(f"{count} hand counts" for count in (3, 6, 12)) + " |\n|---|---|---|---|")
    for kind in KINDS:
        cells = ("{:.1%}, {:.1%}".format(*coverage(kind, count, range(10_000, 14_000))) for count in (3, 6, 12))
        print(f"| {kind} | {' | '.join(cells)} |")
    with tempfile.TemporaryDirectory() as scratch:
        folders = {seed: Path(arguments.keep or scratch, str(seed)) for seed in range(21, 21 + arguments.trials)}
        trials = [(folder, field.simulate_field(folder, seed)) for seed, folder in folders.items()]
        for pictures in (False, True) if trials else ():
            errors, held = map(np.array, zip(*(score(*trial, pictures) for trial in trials), strict=True))
            print(
                f"{'With the video' if pictures else 'Boxes alone'}: {(errors <= 0.05).sum()} of {errors.size} plots "
                f"within 5%, mean error {errors.mean():.1%}, worst {errors.max():.1%}. "
                f"{held.sum()} of {held.size} intervals hold all that grew."
            )


if __name__ == "__main__":
    main()
