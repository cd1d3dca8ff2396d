"""Keeping the camera's place on the map, and what happens when it is lost."""

cimport cython
from libc.math cimport INFINITY, sqrt
from libcpp.algorithm cimport sort

from edgecount.counting._bundle cimport STATES
from edgecount.counting._chart cimport NEW_STRETCH, REJOINED
from edgecount.counting._landmark cimport chance
from edgecount.counting._model cimport (
    BEARING, CAMERA_STATES, NEARNESS, POSITION, SHAKE, VELOCITY, Camera, View, project, square,
)
from edgecount.counting._point cimport move_anchor, variance

cdef size_t MAX_VOTERS = 48
cdef int NO_SERIAL = -1
# After this many depths with no crop, the speed is taken as unknown and the boxes steer alone for this many frames.
cdef double BARE_GROUND = 2.0
cdef int UNAIDED_FRAMES = 8
# In a longer gap between frames the robot may have stopped, and be this far from where it did, in depths of the crop.
cdef double LONG_GAP_S = 1.0
cdef double STOPPING_SD = 0.5


@cython.final
cdef class Locator:
    def __init__(self, settings, Chart chart):
        self.settings, self.chart, self.motion = settings, chart, chart.motion
        self.finder = PoseFinder(settings, chart.half_width, chart.half_height)
        self.corners, self.bundle, self.adrift_archive = Corners(), Bundle(), Archive()
        self.adrift_archive.clear(NO_SERIAL)
        self.bundle.reset(&self.motion.camera)
        self.stretch = self.last_stretch = 1
        self.stretch_announced = True

    cdef void find_camera(self) noexcept nogil:
        """Once `corners` and `finder` hold this frame's sightings."""
        self.finder.index.build()
        self.mind_the_scale()
        self.locate()
        self.relocate()
        self.motion.settle()
        if not self.stretch_announced:  # ground with no crop on it, such as a turn, was not covered before
            self.motion.least = self.motion.most = self.motion.travel
        self.corners.update(self.motion, self.chart.located)

    cdef void mind_the_scale(self) noexcept nogil:
        """Flow alone lets the scale drift, and a turn on the headland wrecks it. The next crop's boxes set it anew."""
        cdef Camera* camera = &self.motion.camera
        cdef int i, j
        cdef size_t index
        cdef bint known = False
        for index in range(self.chart.landmarks.size()):
            known |= self.chart.landmarks[index].reported and self.chart.landmarks[index].missed < 10
        if known:
            self.crop_odometer = self.chart.odometer
        elif self.finder.boxes.size() >= 3 and self.chart.odometer - self.crop_odometer > BARE_GROUND:
            self.crop_odometer, self.unaided = self.chart.odometer, UNAIDED_FRAMES
            for i in range(VELOCITY, VELOCITY + 3):
                camera.x[i] = 0
                for j in range(CAMERA_STATES):
                    camera.P[i * CAMERA_STATES + j] = camera.P[j * CAMERA_STATES + i] = 0
                camera.P[i * (CAMERA_STATES + 1)] = (0.3 if i == VELOCITY + 2 else 1.35) / square(self.motion.nearness)
            self.bundle.reset(camera)
        if self.unaided:
            self.unaided -= 1
            self.corners.corners.clear()

    cdef void locate(self) noexcept nogil:
        cdef double shift[CAMERA_STATES]
        cdef double wide_shift[CAMERA_STATES]
        cdef Camera wide = self.motion.camera
        cdef double odds, wide_odds, unsure = self.motion.travel_variance()
        cdef int sure
        self.motion.advance(self.bundle.x, self.bundle.P, STATES, self.chart.step_s)
        self.finder.clear_voters()
        self.corners.enlist(self.finder, self.motion, self.chart.step_s)
        sure = self.enlist(&self.chart.landmarks, unsure, 0)
        odds = self.finder.vote(&self.motion.camera, shift)
        if self.restored or self.chart.step_s > LONG_GAP_S:
            self.restored = False
            self.consider_a_stop(odds)
            wide, unsure = self.motion.camera, self.motion.travel_variance()
            self.finder.clear_voters()
            sure = self.enlist(&self.chart.landmarks, unsure, 0)
            odds = self.finder.vote(&self.motion.camera, shift)
        self.chart.located = odds > (0 if unsure < square(self.settings.lost_sd) else 1.5)
        cdef bint contradicted = sure >= 4 and self.finder.boxes.size() >= 4 and odds < 0.5 * sure
        if contradicted:  # a jolt, or frames lost with no gap in the timestamps
            self.motion.widen(&wide, square(0.25), square(0.04))
            wide_odds = self.finder.vote(&wide, wide_shift)
            if min(wide_odds - odds, self.finder.margin) > self.settings.relocate_odds:
                self.motion.camera, shift, self.chart.located = wide, wide_shift, True
                self.bundle.reset(&self.motion.camera)
            else:
                self.finder.pair_up(&self.motion.camera)
        if self.chart.located:
            self.finder.refine(&self.motion.camera, shift)
            self.bundle.update(self.finder, self.motion, shift)
            self.bundle.steer(&self.motion.camera, self.motion.nearness)
        elif contradicted:
            self.lose_place(unsure + square(0.4))
        elif unsure > square(self.settings.lost_sd) and self.finder.boxes.size() + self.corners.corners.size() > 0:
            self.lose_place(unsure)

    cdef void consider_a_stop(self, double coasting_odds) noexcept nogil:
        """Put the camera back near where it last was, if the boxes fit better there than further on."""
        cdef double shift[CAMERA_STATES]
        cdef Camera coasting = self.motion.camera
        cdef Camera* camera = &self.motion.camera
        cdef int axis, state
        self.motion.camera = self.before
        self.motion.widen(&self.motion.camera, square(STOPPING_SD), square(self.settings.shake))
        for axis in range(3):
            state = VELOCITY + axis
            camera.P[state * (CAMERA_STATES + 1)] += square(camera.x[state])
            camera.x[state] = 0
        self.finder.clear_voters()
        self.enlist(&self.chart.landmarks, square(0.5 * STOPPING_SD), 0)
        if self.finder.vote(&self.motion.camera, shift) > max(coasting_odds, 0.0) + 1.5:
            self.finder.refine(&self.motion.camera, shift)
            self.bundle.reset(&self.motion.camera)
        else:
            self.motion.camera = coasting

    cdef int enlist(self, vector[Landmark]* landmarks, double unsure, long long attempt) noexcept nogil:
        """Make voters of the landmarks likeliest to show. Return how many of them are all but certain to."""
        cdef Landmark* landmark
        cdef View view
        cdef double outside, rank
        cdef size_t i
        cdef int sure = 0
        self.ranking.clear()
        for i in range(landmarks.size()):
            landmark = &landmarks[0][i]
            project(&landmark.point, self.motion.camera.x, &view)
            outside = self.chart.outside(&view)
            if outside < 0.05 + 2.5 * sqrt(unsure):
                # The jitter spreads the choice over the picture, and lets a failed vote try others next time.
                rank = 0.15 * ((landmark.id * 37 + attempt * 11) % 64) / 64 - chance(landmark)
                self.ranking.push_back(pair[double, int](rank + (0.3 if outside > 2 * sqrt(unsure) else 0), i))
        sort(self.ranking.begin(), self.ranking.end())
        for i in range(min(self.ranking.size(), MAX_VOTERS)):
            landmark = &landmarks[0][self.ranking[i].second]
            self.finder.add_object(&landmark.point, self.chart.population.noise, min(chance(landmark), 0.8))
            sure += self.ranking[i].first < -0.65  # counted, seen in the last frame, and still in view
        return sure

    cdef void lose_place(self, double unsure) noexcept nogil:
        """Start a new map here. The old one is set adrift, and only a vote of many can bring it back."""
        cdef size_t i
        cdef bint counted = not self.chart.archive.empty()
        for i in range(self.chart.landmarks.size()):
            counted |= self.chart.landmarks[i].reported
        if counted:
            self.adrift.clear()
            for i in range(self.chart.landmarks.size()):
                if self.chart.landmarks[i].reported:
                    self.chart.report(&self.chart.landmarks[i])
                    self.chart.landmarks[i].odometer = self.chart.odometer
                    self.adrift.push_back(self.chart.landmarks[i])
            self.cast_off(unsure)
        self.adrift_variance = min(self.adrift_variance + unsure, 1.0)
        self.chart.landmarks.clear()
        self.motion.forget_place()
        self.bundle.reset(&self.motion.camera)

    cdef void cast_off(self, double unsure) noexcept nogil:
        """Set the archive adrift, with its nearest landmarks at hand for a vote."""
        self.chart.archive.take(self.motion.travel, 2.5 * sqrt(unsure), &self.adrift)
        self.adrift_archive.swap(self.chart.archive)
        self.last_serial += 1
        self.chart.archive.clear(self.last_serial)
        self.adrift_least, self.adrift_most = self.motion.least, self.motion.most
        self.adrift_variance, self.adrift_stretch, self.stretch_announced = 0, self.stretch, False

    cdef void relocate(self) noexcept nogil:
        cdef double shift[CAMERA_STATES]
        cdef Camera wide = self.motion.camera
        cdef Landmark* landmark
        cdef size_t i
        if self.adrift.empty() or self.finder.boxes.empty():
            return
        self.motion.widen(&wide, self.adrift_variance, square(self.settings.shake))
        self.finder.clear_voters()
        self.enlist(&self.adrift, self.adrift_variance, self.chart.frame)
        self.finder.vote(&wide, shift)
        if self.finder.margin < self.settings.relocate_odds * min(1 + 4 * sqrt(self.adrift_variance), 2.2):
            return
        self.finder.refine(&wide, shift)
        self.chart.archive.take(0, INFINITY, &self.chart.landmarks)
        self.motion.jump(shift + POSITION)
        self.motion.least, self.motion.most = self.adrift_least, self.adrift_most
        self.corners.move(shift + POSITION)
        for i in range(self.chart.landmarks.size()):
            landmark = &self.chart.landmarks[i]
            move_anchor(&landmark.point, shift + POSITION, 1)
            variance(&landmark.point, NEARNESS)[0] += square(0.15 * landmark.point.x[NEARNESS])  # the scales may differ
            landmark.stretch = self.adrift_stretch
        for i in range(self.adrift.size()):
            landmark = &self.adrift[i]
            landmark.point.x[BEARING] += shift[SHAKE + 1]
            landmark.point.x[BEARING + 1] -= shift[SHAKE]
            self.chart.wake(landmark)
            self.chart.landmarks.push_back(landmark[0])
        self.adrift.clear()
        self.chart.archive.swap(self.adrift_archive)
        self.adrift_archive.clear(NO_SERIAL)
        if self.stretch_announced:
            self.chart.events.push_back(REJOINED)
        self.stretch, self.stretch_announced = self.adrift_stretch, True

    cdef void forget_the_row(self) noexcept nogil:
        """Keep only what is in view, so that no turn into the next row can be taken for backing up."""
        self.last_serial += 1
        self.chart.archive.clear(self.last_serial)
        self.adrift.clear()
        self.adrift_archive.clear(NO_SERIAL)
        self.motion.least = self.motion.most = self.motion.travel

    cdef int welcome(self) noexcept nogil:
        """Note a newly counted object, and return its stretch."""
        cdef Landmark* landmark
        cdef size_t i
        cdef int overdue = 0
        for i in range(self.chart.landmarks.size()):
            landmark = &self.chart.landmarks[i]
            overdue += landmark.reported and landmark.since_return == 0 and landmark.missed > 0
        self.chart.doubt += 1 if overdue >= 2 else -min(self.chart.doubt, 0.25)
        if not self.stretch_announced:
            self.announce_stretch()
        return self.stretch

    cdef void disown_the_past(self) noexcept nogil:
        """The camera seemed to be back among old crop, but finds new objects there: it has turned, or drifted."""
        cdef Landmark* landmark
        cdef size_t i, kept = 0
        self.adrift.clear()
        self.cast_off(square(0.4))
        self.announce_stretch()
        for i in range(self.chart.landmarks.size()):
            landmark = &self.chart.landmarks[i]
            if landmark.since_return >= 0:
                if landmark.reported:
                    self.adrift.push_back(landmark[0])
                if landmark.since_return < 3:
                    continue
                self.chart.last_id += 1
                landmark.id, landmark.since_return, landmark.recognised = self.chart.last_id, -1, False
                landmark.nearest = INFINITY
                self.chart.time_passing(landmark, &self.chart.views[i])
            if landmark.missed < 30:
                landmark.stretch = self.stretch
                if landmark.reported:
                    self.chart.report(landmark)
                self.chart.landmarks[kept] = landmark[0]
                kept += 1
        self.chart.landmarks.resize(kept)
        self.adrift_variance, self.chart.doubt = square(0.4), 0
        self.motion.least = self.motion.most = self.motion.travel

    cdef void announce_stretch(self) noexcept nogil:
        self.last_stretch += 1
        self.stretch, self.stretch_announced = self.last_stretch, True
        self.chart.events.push_back(NEW_STRETCH)
