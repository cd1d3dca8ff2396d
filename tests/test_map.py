import numpy as np
import pytest
from rows import FPS, SIZE, Result, plant_row, route, see

from edgecount import ByteTracker, Detections, MapCounter
from edgecount.types import Flow

ROW = plant_row(60)
END_M = 4.8


def drive(points, places, seed=0):
    rng = np.random.default_rng(seed)
    return [see(points, place, rng) for place in places]


@pytest.mark.parametrize(
    "places",
    [
        pytest.param(route(0, END_M, speed_m_s=0.15), id="slow"),
        pytest.param(route(0, END_M, speed_m_s=2.0), id="no box overlaps its last"),
        pytest.param(route(END_M, 0), id="the other way"),
        pytest.param(route(0, 1, 1, 2, 2, END_M), id="stop and go"),
        pytest.param(route(0, 3.8, 0.9, END_M), id="backing up out of sight"),
    ],
)
def test_each_object_counts_once(places):
    result = Result(drive(ROW, places))
    assert (result.count, result.events) == (60, [])


def test_turning_back_beyond_the_crop_finds_the_place_again():
    result = Result(drive(ROW, route(0, END_M, 0, END_M)))
    assert (result.count, {found.stretch for found in result.counted}) == (60, {1})


@pytest.mark.parametrize("seed", range(8))
def test_random_drives_with_long_occlusions(seed):
    rng = np.random.default_rng(seed)
    points = plant_row(50, seed)
    places = route(0, *rng.uniform(1, 3.5, 3), 4.3, speed_m_s=rng.uniform(0.3, 0.9))
    hides_at = points[:, 0] + rng.uniform(-0.3, 0.1, 50)
    frames = [see(points, place, rng, hidden=(hides_at < place) & (place < hides_at + 0.25)) for place in places]
    assert Result(frames).count == 50


@pytest.mark.parametrize("flip", [1, -1])
def test_travel_up_or_down_the_picture(flip):
    frames = [
        Detections(seen.boxes[:, [1, 0, 3, 2]], seen.scores) for seen in drive(ROW, route(0, 3, 1, END_M)[::flip])
    ]
    assert Result(frames, MapCounter(SIZE[::-1])).count == 60


def test_motion_follows_timestamps():
    places = route(1, END_M)
    kept = np.flatnonzero(np.arange(len(places)) % 40 < 26)
    assert Result(drive(ROW, places[kept]), times=kept / FPS).count == 60


def test_frames_lost_with_no_gap_in_the_timestamps():
    places = route(0, END_M)
    assert Result(drive(ROW, np.delete(places, np.r_[100:115, 180:190]))).count == 60


def test_an_object_found_again_is_marked_and_keeps_its_id():
    point = np.array([[1.0, 0.0, 0.8]])
    places = route(0, 2.0, speed_m_s=0.2)
    others = plant_row(30, start_m=0.0, spacing_m=0.08)
    others = others[np.abs(others[:, 1]) > 0.08]
    points = np.vstack([point, others])
    frames = [see(points, place, hidden=(np.arange(len(points)) == 0) & (0.8 < place < 1.2)) for place in places]
    steps = Result(frames).steps
    before, after = steps[np.searchsorted(places, 0.78)], steps[np.searchsorted(places, 1.25)]
    assert not before.recognised.any()
    assert after.recognised.sum() == 1
    assert after.ids[after.recognised][0] in before.ids


@pytest.mark.parametrize(("moved_m", "dark_s"), [(0.0, 5), (0.3, 2), (0.5, 1)])
def test_a_covered_lens_over_the_same_crop_counts_nothing_twice(moved_m, dark_s):
    frames = drive(ROW, route(0, 2)) + [Detections()] * dark_s * FPS + drive(ROW, route(2 + moved_m, END_M))
    result = Result(frames)
    assert result.count == 60
    assert {found.stretch for found in result.counted} == {1}


@pytest.mark.parametrize("cover", ["no frames", "black", "a still leaf", "a waving leaf"])
@pytest.mark.parametrize(("moved_m", "blind_s"), [(0, 0.5), (0, 4), (0.25, 30), (0.6, 0.6), (0.6, 4)])
@pytest.mark.parametrize("seed", range(2))
def test_a_robot_that_stops_or_drives_on_while_blind_counts_nothing_twice(seed, moved_m, blind_s, cover):
    """It was doing 1 m/s. A camera's first pictures after an outage are too dark for any box."""
    points, rng = plant_row(80, seed), np.random.default_rng(seed)
    before, after = route(0, 6, speed_m_s=1)[:75], route(2.5 + moved_m, 6, speed_m_s=1)
    blind = [Detections()] * (4 if cover == "no frames" else round(blind_s * FPS))
    frames = drive(points, before) + blind + drive(points, after)
    times = np.arange(len(frames)) / FPS + blind_s * (cover == "no frames") * (np.arange(len(frames)) >= len(before))
    flows, leaf = [None] * len(frames), rng.uniform(0, SIZE, (30, 2))
    for index in range(len(blind)) if "leaf" in cover else ():
        flows[len(before) + index] = Flow(np.arange(30), leaf + 80 * np.sin(index / 5) * ("waving" in cover))
    result = Result(frames, times=times, flows=flows)
    assert (result.count, {found.stretch for found in result.counted}) == (80, {1})


@pytest.mark.parametrize("spacing_m", [1.6, 2.5])
def test_plants_that_look_alike_and_stand_far_apart_each_count(spacing_m):
    plant = np.array([[1.0, -0.2, 0.8], [1.1, 0.0, 0.8], [1.2, 0.2, 0.8]])
    points = np.vstack([plant + np.array([index * spacing_m, 0, 0]) for index in range(6)])
    assert Result(drive(points, route(0, 6 * spacing_m + 1))).count == 18


@pytest.mark.parametrize("dark_frames", [0, 10, 90])
def test_other_crop_after_a_gap_starts_a_new_stretch(dark_frames):
    first, second = drive(ROW, route(0, 2)), drive(plant_row(60, seed=5), route(2, END_M))
    result = Result(first + [Detections()] * dark_frames + second)
    assert result.events == ["new_stretch"]
    assert result.count == pytest.approx(Result(first).count + Result(second).count, abs=1)
    assert {found.stretch for found in result.counted} == {1, 2}


@pytest.mark.parametrize("seeds", [(0, 9), (2, 52), (3, 53), (4, 54)])
def test_a_turn_that_looks_like_backing_up_does_not_hide_new_crop(seeds):
    row, other = (plant_row(60, seed) for seed in seeds)
    points = np.vstack([other[other[:, 0] < 3.0], row[row[:, 0] >= 3.0]])
    result = Result(drive(row, route(0, 3.8)) + drive(points, route(3.8, 0)))
    assert result.events == ["new_stretch"]
    assert result.count == pytest.approx(60 + (other[:, 0] < 3.0).sum(), abs=3)


def test_the_row_behind_is_left_out_across_an_alley():
    near = plant_row(140)
    near = near[(near[:, 0] < 3) | (near[:, 0] > 5.5)]
    frames = drive(np.vstack([near, plant_row(140, 1, depth_m=(1.6, 2.0))]), route(-0.8, 9.6))
    result = Result(frames)
    assert (result.count, result.events) == (len(near), ["row_behind"])
    assert sum(found.status == "row_behind" for found in result.objects.values()) == 140
    assert Result(frames, MapCounter(SIZE, all_rows=True)).count == len(near) + 140


@pytest.mark.parametrize("seed", range(6))
def test_one_deep_canopy_is_never_cut(seed):
    result = Result(drive(plant_row(120, seed, depth_m=(0.5, 2.0)), route(-0.8, 8.5)))
    assert result.events == []
    assert result.count == 120


def test_a_row_that_moves_away_is_not_a_row_behind():
    points = np.vstack([plant_row(60, depth_m=(0.6, 0.7)), plant_row(60, 1, depth_m=(1.4, 1.6), start_m=3.9)])
    assert Result(drive(points, route(0, 8.2))).count == 120


def test_objects_give_their_place_and_the_time_of_passing():
    places = route(0, END_M)
    counted = sorted(Result(drive(ROW, places)).counted, key=lambda found: found.time_s)
    x = np.sort(ROW[:, 0])
    assert [found.time_s for found in counted] == pytest.approx(
        np.interp(x, places, np.arange(len(places)) / FPS), abs=0.15
    )
    distances = np.array([found.distance for found in counted])
    assert np.corrcoef(distances, x)[0, 1] > 0.999
    assert np.ptp(distances) == pytest.approx(np.ptp(x) / (0.8 * 1280 / 900), rel=0.12)  # the picture's width at 0.8 m


def still_background(frames):
    corners = np.random.default_rng(0).uniform(0, SIZE, (40, 2))
    return [Flow(np.arange(40), corners)] * len(frames)


@pytest.mark.parametrize("speed_m_s", [0.1, 0.5, 1.5])
def test_a_belt_before_a_fixed_camera(speed_m_s):
    frames = drive(plant_row(40, spacing_m=0.1, depth_m=(0.8, 0.8)), route(0, 5.8, speed_m_s=speed_m_s))
    result = Result(frames, flows=still_background(frames))
    assert result.count == 40 or "moving_objects" in result.events


@pytest.mark.parametrize("with_flow", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_objects_that_each_go_their_own_way_get_the_advice(seed, with_flow):
    rng = np.random.default_rng(seed)
    angles, born = rng.uniform(0, 2 * np.pi, 40), rng.uniform(100, 700, 40)
    steps = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(6, 14, (40, 1))
    middles = rng.uniform((300, 200), (980, 520), (40, 2))
    frames = []
    for frame in range(800):
        centres = middles + steps * (frame - born[:, None])
        centres = centres[((centres > 30) & (centres < np.subtract(SIZE, 30))).all(1)]
        frames.append(Detections(np.hstack([centres - 30, centres + 30])))
    result = Result(frames, flows=still_background(frames) if with_flow else None)
    assert result.count == 40 or "moving_objects" in result.events


def test_a_camera_that_stands_still_counts_what_it_sees():
    frames = drive(ROW, np.full(300, 2.0))
    assert Result(frames).count == len(frames[0])


@pytest.mark.parametrize("seed", range(4))
def test_broken_boxes_and_timestamps_change_nothing(seed):
    rng = np.random.default_rng(seed)
    junk = np.array(
        [[np.nan, 1, 2, 3], [50, 50, 50, 90], [90, 90, 40, 40], [0, 0, np.inf, 9], [1e300, 0, 2e300, 9], [5, 5, 60, 60]]
    )
    frames = [
        Detections(np.vstack([seen.boxes, junk]), np.r_[seen.scores, [0.9] * 5, np.nan])
        if rng.random() > 0.05
        else Detections()
        for seen in drive(ROW, route(0, END_M))
    ]
    times = np.arange(len(frames)) / FPS
    times[150:] -= 100  # the clock is set back
    for index in rng.choice(np.arange(1, len(times)), 30, replace=False):
        times[index] = rng.choice([np.nan, np.inf, times[index - 1], times[index] - 3])
    assert Result(frames, times=times).count == 60


@pytest.mark.parametrize("seed", range(6))
def test_pure_noise_keeps_every_number_finite(seed):
    rng = np.random.default_rng(seed)
    frames, flows = [], []
    for _ in range(300):
        corners = rng.uniform(-200, 1400, (rng.integers(0, 40), 2))
        frames.append(
            Detections(
                np.hstack([corners, corners + 10 ** rng.uniform(-3, 3.5, corners.shape)]), rng.random(len(corners))
            )
        )
        flows.append(Flow(rng.integers(0, 30, 20), rng.uniform(0, 1280, (20, 2))))
    result = Result(
        frames + drive(ROW, route(0, END_M)),
        times=np.r_[np.cumsum(10 ** rng.uniform(-4, 1, 300)), 1e6 + np.arange(300) / FPS],
        flows=flows + [None] * 300,
    )
    assert np.isfinite([[found.time_s, found.distance, found.confidence] for found in result.counted]).all()
    assert sum(found.time_s > 1e6 - 1 for found in result.counted) == pytest.approx(60, abs=3)


def test_update_needs_predict():
    with pytest.raises(RuntimeError, match="predict"):
        MapCounter(SIZE).update(ByteTracker().update(Detections(), 0))
