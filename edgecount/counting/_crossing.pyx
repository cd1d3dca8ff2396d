"""Crossing bare ground, where only flow tells the camera's motion, and putting its errors right on the far side."""

cimport cython

from edgecount.counting._model cimport CAMERA_STATES, POSITION, SHAKE, VELOCITY, square
from edgecount.counting._point cimport move_to_other_map, turn_bearing
from edgecount.counting._scout cimport ENOUGH_BOXES, SEARCH_EVERY, Trace

# Lengths are in depths of the crop.
# After this far with no crop, the speed is taken as unknown and the boxes steer alone for this many frames.
cdef double BARE_GROUND = 2.0
cdef int UNAIDED_FRAMES = 8
# Old crop may be this far off its place, and is searched for until this far past the bare ground.
cdef double DRIFT_SD = 0.4
cdef double MEND_OVER = 2.0
# The log odds that the boxes are new crop, as they are after a turn.
cdef double NEW_CROP = 3


@cython.final
cdef class Crossing:
    def __init__(self, Scout scout, Bundle bundle, Corners corners):
        self.chart, self.motion = scout.chart, scout.chart.motion
        self.scout, self.bundle, self.corners = scout, bundle, corners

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
        elif self.scout.finder.boxes.size() >= 3 and self.chart.odometer - self.crop_odometer > BARE_GROUND:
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

    cdef void mend_the_drift(self) noexcept nogil:
        """Back over bare ground, the crop that was counted before is not quite where it should be."""
        cdef Landmark* landmark
        cdef Camera found
        cdef size_t i, awake = self.chart.landmarks.size(), boxes = self.scout.finder.boxes.size()
        if not boxes and self.motion.revisiting():
            self.mend_until = self.chart.odometer + MEND_OVER
        if self.chart.odometer >= self.mend_until or boxes < ENOUGH_BOXES or self.chart.frame % SEARCH_EVERY:
            return
        cdef bint forward = self.motion.speed() > 0
        self.chart.archive.take_side(forward, self.motion.travel, 2 * DRIFT_SD, &self.chart.landmarks)
        self.awaited.clear()
        for i in range(self.chart.landmarks.size()):
            landmark = &self.chart.landmarks[i]
            if i >= awake:
                self.chart.wake(landmark)
            if landmark.since_return == 0 and landmark.reported:
                self.awaited.push_back(landmark[0])
                self.awaited.back().missed = 0
        cdef Trace here = self.scout.trace()
        here.drift = DRIFT_SD
        if self.scout.search(&self.awaited, &here, NEW_CROP, &found):
            self.move_to(&found, forward)

    cdef void move_to(self, const Camera* found, bint forward) noexcept nogil:
        """Move the camera, and with it all but the crop that is still awaited."""
        cdef double shift[3]
        cdef double turn[3]
        cdef Camera* camera = &self.motion.camera
        cdef Landmark* landmark
        cdef double speed_sd = 0.2 * self.motion.speed() / self.motion.nearness  # the scale has drifted too
        cdef size_t i
        for i in range(3):
            shift[i] = found.x[POSITION + i] - camera.x[POSITION + i]
            turn[i] = found.x[SHAKE + i] - camera.x[SHAKE + i]
            camera.P[(VELOCITY + i) * (CAMERA_STATES + 1)] += square(speed_sd)
        self.motion.jump(shift)
        self.chart.archive.shift(not forward, shift)
        for i in range(self.chart.landmarks.size()):
            landmark = &self.chart.landmarks[i]
            if landmark.since_return != 0:
                move_to_other_map(&landmark.point, shift)
            else:
                turn_bearing(&landmark.point, turn)
        self.corners.forget()
        self.bundle.reset(camera)
        self.chart.doubt = 0
