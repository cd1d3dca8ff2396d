"""Keeping the camera's place on the map, and what happens when it is lost."""

cimport cython
from libc.math cimport INFINITY, sqrt

from edgecount.counting._bundle cimport STATES
from edgecount.counting._chart cimport NEW_STRETCH, REJOINED
from edgecount.counting._model cimport CAMERA_STATES, POSITION, SHAKE, Camera, square
from edgecount.counting._point cimport move_to_other_map, turn_bearing
from edgecount.counting._scout cimport ENOUGH_BOXES, SEARCH_EVERY

cdef int NO_SERIAL = -1
# In a longer gap between frames the robot may have stopped or driven on.
cdef double LONG_GAP_S = 1.0
# The first pictures after that may be poor, so the search is made again this many times.
cdef int SEARCHES = 6


@cython.final
cdef class Locator:
    def __init__(self, settings, Chart chart):
        self.settings, self.chart, self.motion = settings, chart, chart.motion
        self.finder = PoseFinder(settings, chart.half_width, chart.half_height)
        self.scout = Scout(chart, self.finder)
        self.corners, self.bundle, self.adrift_archive = Corners(), Bundle(), Archive()
        self.crossing = Crossing(self.scout, self.bundle, self.corners)
        self.adrift_archive.clear(NO_SERIAL)
        self.bundle.reset(&self.motion.camera)
        self.last_known = self.scout.trace()
        self.stretch = self.last_stretch = 1
        self.stretch_announced = True

    cdef void find_camera(self) noexcept nogil:
        """Once `corners` and `finder` hold this frame's sightings."""
        self.finder.index.build()
        self.crossing.mind_the_scale()
        self.locate()
        self.relocate()
        self.crossing.mend_the_drift()
        self.motion.settle()
        if self.chart.landmarks.empty() or (self.chart.located and not self.chart.blinded):
            self.last_known, self.was_blind = self.scout.trace(), False
        if not self.stretch_announced:  # ground with no crop on it, such as a turn, was not covered before
            self.motion.least = self.motion.most = self.motion.travel
        self.corners.update(self.motion, self.chart.located)

    cdef void locate(self) noexcept nogil:
        cdef double shift[CAMERA_STATES]
        cdef double wide_shift[CAMERA_STATES]
        self.motion.advance(self.bundle.x, self.bundle.P, STATES, self.chart.step_s)
        self.chart.located = False
        if self.chart.step_s > LONG_GAP_S:  # flow can only have followed look-alikes
            self.corners.forget()
        # Crop that merely left the picture is no reason to search: the next plant may look just the same.
        self.was_blind |= self.chart.blinded or self.chart.step_s > LONG_GAP_S
        if self.was_blind and self.finder.boxes.size() and not self.come_to():
            return
        cdef Camera wide = self.motion.camera
        cdef double wide_odds, unsure = self.motion.travel_variance()
        self.finder.clear_voters()
        self.corners.enlist(self.finder, self.motion, self.chart.step_s)
        cdef int sure = self.scout.enlist(&self.chart.landmarks, &self.motion.camera, unsure, 0)
        cdef double odds = self.finder.vote(&self.motion.camera, shift)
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

    cdef bint come_to(self) noexcept nogil:
        """For the first boxes after a blind spell, in which the robot may have stopped. False if it is lost."""
        cdef double shift[CAMERA_STATES]
        cdef double odds = 0, unsure = self.motion.travel_variance()
        cdef bint is_sure = unsure < square(self.settings.lost_sd)
        cdef Camera found
        self.finder.measure_crowding()
        if is_sure:  # by flow, which may have followed something on the lens
            self.finder.clear_voters()
            self.scout.enlist(&self.chart.landmarks, &self.motion.camera, unsure, 0)
            odds = self.finder.vote(&self.motion.camera, shift)
        if self.scout.search(&self.chart.landmarks, &self.last_known, max(odds, 0.0), &found):
            self.go_on_from(&self.last_known, &found)
        elif not is_sure or (self.chart.blinded and self.finder.boxes.size() >= ENOUGH_BOXES
                             and odds < self.settings.relocate_odds):
            self.lose_place(max(unsure, square(0.4)))
            return False
        return True

    cdef void go_on_from(self, const Trace* trace, const Camera* found) noexcept nogil:
        """Drop what was made of the motion since the trace, and take the camera that a search found."""
        self.motion.resume(&trace.course, found)
        self.chart.distance = trace.distance
        self.corners.forget()
        self.bundle.reset(found)
        self.chart.blinded = False

    cdef void lose_place(self, double unsure) noexcept nogil:
        """Start a new map here. The old one is set adrift, and only a vote of many can bring it back."""
        cdef Landmark* landmark
        cdef size_t i
        cdef int vanished = 0  # from inside the picture
        cdef bint counted = not self.chart.archive.empty()
        for i in range(self.chart.landmarks.size()):
            counted |= self.chart.landmarks[i].reported
        if counted:
            self.adrift.clear()
            for i in range(self.chart.landmarks.size()):
                landmark = &self.chart.landmarks[i]
                if landmark.reported:
                    self.chart.report(landmark)
                    landmark.odometer = self.chart.odometer
                    self.adrift.push_back(landmark[0])
                    vanished += landmark.missed > 3 or landmark.seen + 3 >= self.chart.frame
            self.cast_off(unsure)
            self.cast_off_at, self.searches = self.last_known, SEARCHES * (self.was_blind or vanished >= ENOUGH_BOXES)
        self.adrift_variance = min(self.adrift_variance + unsure, 1.0)
        self.chart.landmarks.clear()
        self.chart.blinded = False
        self.motion.forget_place()
        self.bundle.reset(&self.motion.camera)

    cdef void cast_off(self, double unsure) noexcept nogil:
        """Set the archive adrift, with its nearest landmarks at hand for a vote."""
        cdef size_t i, in_view = self.adrift.size()
        self.chart.archive.take(self.motion.travel, 2.5 * sqrt(unsure), &self.adrift)
        for i in range(in_view, self.adrift.size()):
            self.adrift[i].since_return = 0
        self.adrift_archive.swap(self.chart.archive)
        self.last_serial += 1
        self.chart.archive.clear(self.last_serial)
        self.adrift_least, self.adrift_most = self.motion.least, self.motion.most
        self.adrift_variance, self.adrift_stretch, self.stretch_announced = 0, self.stretch, False

    cdef bint find_adrift(self, double* shift) noexcept nogil:
        """Whether the boxes are the crop of the map that is adrift, and how far off the camera is if so."""
        cdef Camera camera = self.motion.camera
        cdef int i
        if self.searches and self.chart.frame >= self.search_at:
            if self.finder.boxes.size() >= ENOUGH_BOXES or self.stretch_announced:
                self.searches, self.search_at = self.searches - 1, self.chart.frame + SEARCH_EVERY
            if not self.scout.search(&self.adrift, &self.cast_off_at, 0, &camera):
                return False
            if not self.stretch_announced:  # the new map holds nothing worth keeping
                self.chart.landmarks.clear()
                self.go_on_from(&self.cast_off_at, &camera)
            for i in range(CAMERA_STATES):
                shift[i] = camera.x[i] - self.motion.camera.x[i]
            return True
        self.motion.widen(&camera, self.adrift_variance, square(self.settings.shake))
        self.finder.clear_voters()
        self.scout.enlist(&self.adrift, &camera, self.adrift_variance, self.chart.frame)
        if self.finder.voters.empty():
            return False
        self.finder.measure_crowding()
        self.finder.vote(&camera, shift)
        if self.finder.margin < self.settings.relocate_odds * min(1 + 4 * sqrt(self.adrift_variance), 2.2):
            return False
        self.finder.refine(&camera, shift)
        return True

    cdef void relocate(self) noexcept nogil:
        cdef double shift[CAMERA_STATES]
        cdef Landmark* landmark
        cdef size_t i
        cdef int since_return
        if self.adrift.empty() or self.finder.boxes.empty() or not self.find_adrift(shift):
            return
        self.chart.archive.take(0, INFINITY, &self.chart.landmarks)
        self.motion.jump(shift + POSITION)
        self.motion.least, self.motion.most = self.adrift_least, self.adrift_most
        self.corners.move(shift + POSITION)
        for i in range(self.chart.landmarks.size()):
            landmark = &self.chart.landmarks[i]
            move_to_other_map(&landmark.point, shift + POSITION)
            landmark.stretch = self.adrift_stretch
        for i in range(self.adrift.size()):
            landmark = &self.adrift[i]
            turn_bearing(&landmark.point, shift + SHAKE)
            since_return = landmark.since_return
            self.chart.wake(landmark)
            landmark.since_return = min(since_return, 0)  # crop that never left the picture is no sign of a turn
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
        cdef int overdue = 0, back = 0
        for i in range(self.chart.landmarks.size()):
            landmark = &self.chart.landmarks[i]
            if landmark.reported:
                overdue += landmark.since_return == 0 and landmark.missed > 0
                back += landmark.since_return >= 5 and landmark.seen + 1 >= self.chart.frame
        # Where the old ground ends, new objects come while a few old ones are hidden. But most of those show.
        self.chart.doubt += 1 if overdue >= max(2, back / 2.0) else -min(self.chart.doubt, 0.25)
        if not self.stretch_announced:
            self.announce_stretch()
        return self.stretch

    cdef void disown_the_past(self) noexcept nogil:
        """The camera seemed to be back among old crop, but finds new objects there: it has turned, or drifted."""
        cdef Landmark* landmark
        cdef size_t i, kept = 0
        self.adrift.clear()
        self.searches = 0
        self.cast_off(square(0.4))
        self.announce_stretch()
        for i in range(self.chart.landmarks.size()):
            landmark = &self.chart.landmarks[i]
            if landmark.since_return >= 0:
                if landmark.since_return < 3:  # any other has moved to this row's boxes, and would vote for it
                    if landmark.reported:
                        self.adrift.push_back(landmark[0])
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
