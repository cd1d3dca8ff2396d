"""The vehicle's path: where the camera was at any time, and which way the vehicle faced."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgecount.outputs.report import Record
from edgecount.survey.ground import MAX_REACH_M, Ground, left_of, unit
from edgecount.survey.options import SIDES
from edgecount.survey.runs import CropMotion, Run, Stretch
from edgecount.types import Flags, Floats, Ints


@dataclass(frozen=True)
class TrackSettings:
    lost_s: float = 2.5
    lost_intervals: float = 2.5
    """A fix is lost after this long, and after this many of the log's usual intervals."""
    standing_m: float = 0.3
    """Some loggers write nothing while the vehicle stands. A pause over less than this is no lost fix."""
    jump_m_s: float = 12.0
    """No vehicle counts at this speed, so the fix jumped."""
    chord_m: float = 0.3
    chord_noises: float = 8.0
    """A heading is taken over at least this distance, and this many times the fixes' scatter."""
    smooth_cos: float = 0.9
    """Chords within 25 degrees of each other are averaged."""
    cusp_cos: float = -0.5
    """A change of course of over 120 degrees at one point is backing up, or a turn on the spot."""
    straight_cos: float = 0.7
    overshoot_m: float = 1.5
    """Backing up retraces the path, and goes at most this far past the start of the straight."""
    blind_back_up_m: float = 10.0
    """With no word from the camera, a return this short that then resumes was backing up."""
    turn_slack_rad: float = math.pi / 4
    """Weaving within this is no turning."""
    wander_m: float = 12.0
    wander_factor: float = 3.0
    """A log that states no error is judged by how it strays from straight lines this long. Slow drift mostly hides
    in the lines' own fit, hence the factor."""
    step_m: float = 0.1


SETTINGS = TrackSettings()


class Poses(NamedTuple):
    camera_m: Floats
    """NaN with no fix."""
    heading: Floats
    """Zero where the vehicle never moved."""
    error_m: Floats
    lap: Floats
    """Grows by a half or more when the vehicle turns, loses its fix, or its map starts afresh."""

    def aside(self, side: str | None, distance_m: float) -> Floats:
        return np.asarray(self.camera_m + SIDES.get(side or "", 0) * distance_m * left_of(self.heading))


class Track:
    def __init__(self, run: Run, ground: Ground) -> None:
        self.run = run
        points_m = ground.metres(run.fixes[:, [2, 1]])
        near = np.asarray((np.abs(points_m) < 2 * MAX_REACH_M).all(1))
        near[near] = ~_spikes(run.fixes[near, 0], points_m[near])
        self._times_s, self._points_m, errors_m = run.fixes[near, 0], points_m[near], run.fixes[near, 3]
        self._noise_m = _noise_m(self._times_s, self._points_m)
        self._pieces = self._unbroken()
        self._spans_s = self._times_s[np.array(self._pieces, int).reshape(-1, 2) - (0, 1)]
        with Record(run.path) as record:
            chords = [self._chords(first, end, CropMotion(record, run)) for first, end in self._pieces]
        chords = chords or [(np.zeros(0), np.zeros((0, 2)))]
        self._chord_times_s, self._headings = (np.concatenate(parts) for parts in zip(*chords, strict=True))
        self._turns = _turning_rad(self._headings) / (math.pi / 2)
        self.error_is_stated = not np.isnan(errors_m).all()
        self._errors_m = errors_m if np.isfinite(errors_m).all() else np.nan_to_num(errors_m, nan=self._seen_error_m())

    def at(self, times_s: Floats) -> Poses:
        count = len(times_s)
        if not self._pieces:
            return Poses(np.full((count, 2), np.nan), np.zeros((count, 2)), np.full(count, np.nan), np.zeros(count))
        piece = np.searchsorted(self._spans_s[:, 0], times_s, "right") - 1
        fixed = (piece >= 0) & (times_s <= self._spans_s[piece, 1])
        chord = np.searchsorted(self._chord_times_s, times_s, "right") - 1
        heading, (forward_m, right_m) = self._headings[chord] * fixed[:, None], self.run.antenna_m
        camera_m = np.column_stack([np.interp(times_s, self._times_s, axis) for axis in self._points_m.T])
        camera_m += forward_m * heading - right_m * left_of(heading)
        camera_m[~fixed] = np.nan
        after = np.searchsorted(self._times_s, times_s).clip(1, len(self._times_s) - 1)
        error_m = np.where(fixed, np.maximum(self._errors_m[after - 1], self._errors_m[after]), np.nan)
        return Poses(
            camera_m, heading, error_m, self._turns[chord] + piece + np.searchsorted(self.run.restarts_s, times_s)
        )

    def objects(self) -> Poses:
        """Where the camera passed each object. Those in view at the start or the end, it never came abeam of."""
        run, (first_s, last_s) = self.run, self.run.span_s
        times_s = run.times_s.clip(first_s, last_s)
        poses = self.at(times_s)
        moving_s = self._chord_times_s[(self._chord_times_s >= first_s) & (self._chord_times_s <= last_s)]
        for unpassed, near_s in ((times_s <= first_s, moving_s[:12]), (times_s >= last_s, moving_s[-12:])):
            beyond = np.nan_to_num(run.distances[unpassed] - run.travel(times_s[unpassed])).clip(-1, 1)
            poses.camera_m[unpassed] += (beyond * self._picture_m(near_s))[:, None] * poses.heading[unpassed]
        return poses

    def step_times_s(self) -> Floats:
        """Times a short way apart along the path, from the first frame to the last, with each mark's two ends."""
        times_s = [np.array([self.run.span_s]), self._spans_s, np.array([mark[1:] for mark in self.run.marks], float)]
        for first, end in self._pieces:
            path_m = np.append(0, np.cumsum(np.linalg.norm(np.diff(self._points_m[first:end], axis=0), axis=1)))
            stops_m = np.arange(0, path_m[-1], max(SETTINGS.step_m, 2 * self._noise_m))
            times_s.append(np.interp(stops_m, path_m, self._times_s[first:end]))
        return np.unique(np.concatenate([part.ravel() for part in times_s]).clip(*self.run.span_s))

    def gaps(self) -> list[Stretch]:
        """The stretches of the run with no position. Jumps in quick succession are one."""
        edges_s = np.concatenate([[-math.inf], self._spans_s.ravel(), [math.inf]]).clip(*self.run.span_s)
        gaps: list[Stretch] = []
        for start_s, end_s in edges_s.reshape(-1, 2).tolist():
            if end_s > start_s:
                joined = gaps and start_s - gaps[-1].end_s < 1
                gaps.append(Stretch("no_fix", gaps.pop().start_s if joined else start_s, end_s))
        return gaps

    def _unbroken(self) -> list[tuple[int, int]]:
        """Ranges of fixes between which the path can be drawn straight."""
        if len(self._times_s) < 2:
            return []
        steps_s, steps_m = np.diff(self._times_s), np.linalg.norm(np.diff(self._points_m, axis=0), axis=1)
        lost_s = max(SETTINGS.lost_s, SETTINGS.lost_intervals * float(np.median(steps_s)))
        broken = (steps_s > lost_s) & (steps_m > SETTINGS.standing_m)
        broken |= steps_m > SETTINGS.jump_m_s * steps_s + SETTINGS.chord_noises * self._noise_m
        edges = [0, *(np.flatnonzero(broken) + 1).tolist(), len(self._times_s)]
        return [(first, end) for first, end in itertools.pairwise(edges) if end - first > 1]

    def _knots(self, first: int, end: int, apart_m: float) -> Ints:
        """Fixes that lie this far from one to the next, so that standing still leaves no trace."""
        points = self._points_m[first:end].tolist()
        knots, last = [first], points[0]
        for index, point in enumerate(points, first):
            if math.dist(point, last) >= apart_m:
                knots.append(index)
                last = point
        return np.array(knots)

    def _chords(self, first: int, end: int, motion: CropMotion) -> tuple[Floats, Floats]:
        """When each chord of the path starts, and the vehicle's heading on it."""
        knots = self._knots(first, end, max(SETTINGS.chord_m, SETTINGS.chord_noises * self._noise_m))
        if len(knots) < 2:
            return self._times_s[knots], np.zeros((1, 2))
        chords_m = np.diff(self._points_m[knots], axis=0)
        chords_m *= _gears(chords_m, self._times_s[knots], motion)[:, None]
        courses, sums_m = unit(chords_m), chords_m.copy()
        for shift in (1, 2):
            alike = ((courses[shift:] * courses[:-shift]).sum(1) > SETTINGS.smooth_cos)[:, None]
            sums_m[shift:] += alike * chords_m[:-shift]
            sums_m[:-shift] += alike * chords_m[shift:]
        return self._times_s[knots[:-1]], unit(sums_m)

    def _picture_m(self, times_s: Floats) -> float:
        """The length of a picture on the ground, about then. Negative if the camera's travel was counting down."""
        poses, travel = self.at(times_s), np.diff(self.run.travel(times_s))
        ahead_m = (np.diff(poses.camera_m, axis=0) * poses.heading[:-1]).sum(1)
        moving = (np.abs(travel) > 0.01) & np.isfinite(ahead_m)
        return float(np.median(ahead_m[moving] / travel[moving])) if moving.any() else 0.0

    def _seen_error_m(self) -> float:
        """The least error that the path's own scatter and weaving prove."""
        strays_m = []
        for first, end in self._pieces:
            knots = self._knots(first, end, SETTINGS.wander_m / 4)
            for start, stop in zip(knots, knots[4:], strict=False):
                points_m = self._points_m[start : stop + 1]
                if len(points_m) > 5 and math.dist(points_m[0], points_m[-1]) > 0.97 * SETTINGS.wander_m:
                    strays_m.append(math.sqrt(max(np.linalg.eigvalsh(np.cov(points_m.T))[0] - self._noise_m**2, 0)))
        # The lower quartile, since many lines take in the start of a turn.
        stray_m = float(np.percentile(strays_m, 25)) if len(strays_m) >= 4 else 0.0
        return max(math.sqrt(2) * self._noise_m, SETTINGS.wander_factor * stray_m, self._rounding_m())

    def _rounding_m(self) -> float:
        for decimals in range(3, 6):
            scaled = self.run.fixes[:, 1:3] * 10**decimals
            if np.abs(scaled - scaled.round()).max(initial=0) < 1e-4:
                return float(111_000 / 10**decimals / 2)
        return 0.0


def _noise_m(times_s: Floats, points_m: Floats) -> float:
    """The scatter of one coordinate, from how far each fix lies off the line through its neighbours."""
    if len(times_s) < 8:
        return 0.0
    share = ((times_s[1:-1] - times_s[:-2]) / (times_s[2:] - times_s[:-2]))[:, None]
    off_m = np.linalg.norm(points_m[1:-1] - (1 - share) * points_m[:-2] - share * points_m[2:], axis=1)
    return float(np.median(off_m)) / math.sqrt(1.5 * 2 * math.log(2))  # Rayleigh's median, at 1.5 times the variance


def _spikes(times_s: Floats, points_m: Floats) -> Flags:
    """Single fixes that jump away and back. The path is drawn straight past them."""
    spikes = np.zeros(len(times_s), bool)
    reach_m = SETTINGS.jump_m_s * np.diff(times_s) + SETTINGS.chord_noises * _noise_m(times_s, points_m)
    jumps = np.linalg.norm(np.diff(points_m, axis=0), axis=1) > reach_m
    spikes[1:-1] = jumps[1:] & jumps[:-1]
    return spikes


def _gears(chords_m: Floats, times_s: Floats, motion: CropMotion) -> Floats:
    """-1 on the chords that were driven in reverse, where the camera still faces the same row.

    To a GPS, backing up and turning on the spot look alike. In the picture, only backing up reverses the crop's motion.
    """
    courses, lengths_m, gears = unit(chords_m), np.linalg.norm(chords_m, axis=1), np.ones(len(chords_m))
    cusps = (np.flatnonzero((courses[1:] * courses[:-1]).sum(1) < SETTINGS.cusp_cos) + 1).tolist()
    edges = [0, *cusps, len(courses)]
    straight_from, middles_s = 0, (times_s[1:] + times_s[:-1]) / 2
    for before, cusp, after in zip(edges, cusps, edges[2:], strict=False):
        if gears[cusp - 1] < 0:
            continue
        bent = np.flatnonzero(courses[before:cusp] @ courses[cusp - 1] < SETTINGS.straight_cos)
        start = before + int(bent[-1]) + 1 if len(bent) else before
        straight_from = straight_from if start == before and before and gears[before - 1] < 0 else start
        bent = np.flatnonzero(courses[cusp:after] @ courses[cusp] < SETTINGS.straight_cos)
        end = cusp + int(bent[0]) if len(bent) else after
        back_m = lengths_m[cusp:end].sum()
        if back_m > np.linalg.norm(chords_m[straight_from:cusp].sum(0)) + SETTINGS.overshoot_m:
            continue
        there = motion.during(middles_s[start:cusp])
        back = motion.during(middles_s[cusp:end])
        if there.any() and back.any():
            reversing = bool(there @ back < 0)
        else:
            reversing = end == after < len(courses) and back_m < SETTINGS.blind_back_up_m
        gears[cusp:end] = -1 if reversing else 1
    return gears


def _turning_rad(headings: Floats) -> Floats:
    """All the turning so far, either way, less what mere weaving would add."""
    angles = np.unwrap(np.arctan2(headings[:, 1], headings[:, 0])).tolist() if len(headings) else []
    slack = SETTINGS.turn_slack_rad
    lagging = list(itertools.accumulate(angles, lambda held, angle: min(max(held, angle - slack), angle + slack)))
    return np.asarray(np.cumsum(np.abs(np.diff(lagging, prepend=lagging[:1]))), float)
