"""Scoring a file of tracks against a file of ground truth."""

from pathlib import Path

import numpy as np

from edgecount.errors import EdgecountError
from edgecount.evaluation.tracks import TrackScores, Trajectories, score_tracks
from edgecount.sources.mot import MotFile


def score_files(tracks: str | Path, truth: str | Path) -> TrackScores:
    """Both are in MOT format. `tracks` may also be a run's folder."""
    true = read_trajectories(Path(truth), is_truth=True)
    if not len(true.ids):
        raise EdgecountError(f"{truth} holds no true boxes, so there is nothing to score against.")
    return score_tracks(true, read_trajectories(Path(tracks) / "tracks.txt" if Path(tracks).is_dir() else Path(tracks)))


def read_trajectories(path: Path, *, is_truth: bool = False) -> Trajectories:
    """In ground truth, a score of 0 marks a box to leave out."""
    file = MotFile(path)
    kept = np.isfinite(file.rows.boxes).all(1) & ((file.rows.scores != 0) | (not is_truth))
    frames, ids = file.frames[kept], file.ids[kept]
    if (ids < 0).any():
        raise EdgecountError(
            f"{path} has boxes with no identity. Make tracks from them with: edgecount run --detections {path}"
        )
    order = np.lexsort((ids, frames))
    twice = order[1:][(np.diff(frames[order]) == 0) & (np.diff(ids[order]) == 0)]
    if len(twice):
        raise EdgecountError(f"{path}: identity {ids[twice[0]]} has two boxes in frame {frames[twice[0]]}. Remove one.")
    return Trajectories(frames, ids, file.rows.boxes[kept])
