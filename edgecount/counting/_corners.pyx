"""Optical-flow corners as short-lived landmarks. They carry the camera across stretches with no crop."""

cimport cython
from libc.math cimport exp, fabs

from edgecount.counting._model cimport DISTORTION, NEARNESS, Residual, View, mahalanobis, project, square
from edgecount.counting._point cimport compare, learn_noise, move_anchor, observe, place, relax, variance

# About the flow's window, in picture coordinates. A corner's noise is stated in this unit.
cdef double SIZE = 0.045
# A corner that moves less than this in a frame, about a pixel at 720p, stands still.
cdef double UNMOVED = 0.001
# A corner this far from its place (squared Mahalanobis distance) slid off an edge, and starts anew.
cdef double SLIPPED = 14


@cython.final
cdef class Corners:
    def __init__(self):
        self.noise = Noise(square(0.03), square(0.08))
        self.nearness = 0.6

    cdef bint still(self) noexcept nogil:
        """Whether the camera may be a fixed one."""
        return 2 * self.unmoved >= self.followed

    cdef void begin(self) noexcept nogil:
        self.followed = self.unmoved = 0
        self.previous.swap(self.corners)
        self.corners.clear()

    cdef void add(self, long long id, double x, double y) noexcept nogil:
        cdef Corner corner
        cdef size_t i
        corner.id, corner.seen, corner.point.sightings = id, Seen(x, y, SIZE, SIZE, 0, 0), 0
        for i in range(self.previous.size()):
            if self.previous[i].id == id:
                corner.point = self.previous[i].point
                self.followed += 1
                self.unmoved += fabs(x - self.previous[i].seen.x) + fabs(y - self.previous[i].seen.y) < UNMOVED
        self.corners.push_back(corner)

    cdef void enlist(self, PoseFinder finder, Motion motion, double step_s) noexcept nogil:
        cdef double kept = exp(-step_s / motion.settings.sway_s), moved = fabs(motion.step)
        cdef Corner* corner
        cdef size_t i
        for i in range(self.corners.size()):
            corner = &self.corners[i]
            if corner.point.sightings:
                relax(&corner.point, motion.camera.x, kept, self.noise.sway * SIZE * SIZE,
                      square(motion.settings.map_drift) * moved,
                      square(motion.settings.depth_drift * motion.nearness) * moved)
                finder.add_corner(&corner.point, self.noise, corner.seen)

    cdef void update(self, Motion motion, bint located) noexcept nogil:
        cdef Corner* corner
        cdef View view
        cdef Residual residual
        cdef double distance, nearness
        cdef size_t i
        for i in range(self.corners.size()):
            corner = &self.corners[i]
            if located and corner.point.sightings:
                project(&corner.point, motion.camera.x, &view)
                residual = compare(&view, corner.seen, self.noise, 0)
                distance = mahalanobis(residual.x, residual.y, view.xx + residual.var_x, view.xy,
                                       view.yy + residual.var_y)
                if distance < SLIPPED and view.in_front:
                    if corner.point.sightings > 5:
                        learn_noise(&self.noise, &corner.point, &view, residual, 0.002)
                    observe(&corner.point, &view, motion.camera.x[DISTORTION], residual, 1 + distance / 4)
                    if variance(&corner.point, NEARNESS)[0] < square(0.15 * motion.nearness):
                        self.nearness += 0.002 * (min(max(view.nearness / motion.nearness, 0.05), 2.0) - self.nearness)
                    continue
            nearness = self.nearness * motion.nearness
            place(&corner.point, motion.camera.x, corner.seen, SIZE, SIZE, nearness,
                  max(nearness, 0.5 * motion.nearness), self.noise)
            self.last_key -= 1
            corner.point.key = self.last_key

    cdef void forget(self) noexcept nogil:
        """Take every corner as new."""
        cdef size_t i
        for i in range(self.corners.size()):
            self.corners[i].point.sightings = 0

    cdef void move(self, const double* shift) noexcept nogil:
        cdef size_t i
        for i in range(self.corners.size()):
            move_anchor(&self.corners[i].point, shift, 1)
