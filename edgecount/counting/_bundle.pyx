"""One joint Kalman filter over the camera and a few points, which keeps the map's camera straight.

The map solves for the camera and then for each landmark, which is cheap. But a camera that turns
slowly looks just like a crop that is a little nearer (the bas-relief ambiguity), and only a filter
that keeps their correlations can tell the two apart. Without this one, the map's angles and depths
run away together. Its size is fixed, so its cost is too.
"""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memset

from edgecount.counting._model cimport (
    BEARING, CAMERA_STATES, DISTORTION, LANDMARK_STATES, NEARNESS, POSITION, SHAKE, VELOCITY,
    Noise, View, dot, kalman_gain, mahalanobis, project, real_lens, square,
)
from edgecount.counting._point cimport place

cdef double OUTLIER = 20
# Frames for which an unseen object keeps its slot.
cdef int PATIENCE = 10
# How far the map's camera may differ from this filter's in each frame.
cdef double ANGLE_PULL = 0.002, HEADING_PULL = 0.02, DISTORTION_PULL = 0.01
# Shake is never this large. If the filter says so, it has been fed wrong matches and starts again.
cdef double MAX_ANGLE = 0.2


cdef inline int first_state(int index) noexcept nogil:
    return CAMERA_STATES + 3 * index


@cython.final
cdef class Bundle:
    cdef void reset(self, const Camera* camera) noexcept nogil:
        cdef int i
        memset(self.P, 0, sizeof(self.P))
        memset(self.slots, 0, sizeof(self.slots))
        for i in range(CAMERA_STATES):
            self.x[i], self.P[i * (STATES + 1)] = camera.x[i], camera.P[i * (CAMERA_STATES + 1)]
        for i in range(3):
            self.P[(SHAKE + i) * (STATES + 1)] += square(0.01)
            self.P[(VELOCITY + i) * (STATES + 1)] += 0.1 * dot(camera.x + VELOCITY, camera.x + VELOCITY, 3)
        self.P[DISTORTION * (STATES + 1)] += square(0.08)

    cdef void update(self, PoseFinder finder, Motion motion, const double* shift) noexcept nogil:
        """Take in the finder's agreed sightings. `shift` is how far they moved the map's own camera."""
        cdef double pose[CAMERA_STATES]
        cdef double change[STATES]
        cdef const Agreed* agreed
        cdef size_t a
        cdef int i, index
        memset(change, 0, sizeof(change))
        for i in range(CAMERA_STATES):
            pose[i], change[i] = self.x[i] + shift[i], -shift[i]
        for index in range(SLOTS):
            self.slots[index].unseen += 1
        for a in range(finder.agreed.size()):
            agreed = &finder.agreed[a]
            for index in range(SLOTS):
                if self.slots[index].used and self.slots[index].point.key == agreed.point.key:
                    finder.agreed[a].taken = True
                    self.slots[index].unseen = 0 if self.observe(index, agreed, pose, change) else PATIENCE
        for i in range(STATES):
            self.x[i] = (pose[i] if i < CAMERA_STATES else self.x[i]) + change[i]
        self.x[DISTORTION] = real_lens(self.x[DISTORTION])
        if not dot(self.x + SHAKE, self.x + SHAKE, 3) < square(MAX_ANGLE):
            self.reset(&motion.camera)
            self.x[SHAKE] = self.x[SHAKE + 1] = self.x[SHAKE + 2] = 0
        self.recentre()
        for index in range(SLOTS):
            if self.slots[index].used and self.slots[index].unseen >= (PATIENCE if index < OBJECT_SLOTS else 2):
                self.free(index)
            if not self.slots[index].used:
                # The youngest has most of the picture still to cross.
                i = -1
                for a in range(finder.agreed.size()):
                    agreed = &finder.agreed[a]
                    if (not agreed.taken and agreed.is_corner == (index >= OBJECT_SLOTS)
                            and (i < 0 or youth(agreed) > youth(&finder.agreed[i]))):
                        i = a
                if i >= 0:
                    finder.agreed[i].taken = True
                    self.admit(index, &finder.agreed[i], motion.nearness)

    cdef bint observe(self, int index, const Agreed* agreed, const double* pose, double* change) noexcept nogil:
        """Add one sighting to `change`, the state's difference from where the sightings were linearised."""
        cdef Point* point = &self.slots[index].point
        cdef int first = first_state(index), row, i, j
        cdef double PH[2][STATES]
        cdef double gain[2][STATES]
        cdef double S[2][2]
        cdef double error[2]
        cdef double* by_camera
        cdef double* by_point
        cdef double* line
        cdef View view
        for i in range(3):
            point.x[i] = self.x[first + i]
        project(point, pose, &view)
        error[0], error[1] = agreed.seen.x - view.x, agreed.seen.y - view.y
        memset(PH, 0, sizeof(PH))
        for row in range(2):
            by_camera, by_point = view.by_camera + row * CAMERA_STATES, view.by_point + row * LANDMARK_STATES
            error[row] -= dot(by_camera, change, CAMERA_STATES) + dot(by_point, change + first, 3)
            for i in range(CAMERA_STATES):
                add_scaled(PH[row], by_camera[i], self.P + i * STATES)
            for i in range(3):
                add_scaled(PH[row], by_point[i], self.P + (first + i) * STATES)
            for j in range(row + 1):
                S[row][j] = dot(by_camera, PH[j], CAMERA_STATES) + dot(by_point, PH[j] + first, 3)
        cdef double distance = mahalanobis(error[0], error[1], S[0][0] + agreed.var_x, S[1][0], S[1][1] + agreed.var_y)
        if not (view.in_front and 0 <= distance < OUTLIER):
            return False
        cdef double xx = S[0][0] + agreed.var_x * (1 + distance / 3), yy = S[1][1] + agreed.var_y * (1 + distance / 3)
        # With S = L L', P falls by the outer products of the two rows of L^-1 H P, and stays exactly symmetric.
        cdef double lean = S[1][0] / xx, scale_x = 1 / sqrt(xx), scale_y = 1 / sqrt(yy - lean * S[1][0])
        for i in range(STATES):
            gain[0][i], gain[1][i] = PH[0][i] * scale_x, (PH[1][i] - lean * PH[0][i]) * scale_y
            change[i] += gain[0][i] * error[0] * scale_x + gain[1][i] * (error[1] - lean * error[0]) * scale_y
        for i in range(STATES):
            line, scale_x, scale_y = self.P + i * STATES, gain[0][i], gain[1][i]
            if line[i] > 0:
                for j in range(STATES):
                    line[j] -= scale_x * gain[0][j] + scale_y * gain[1][j]
        return True

    cdef void admit(self, int index, const Agreed* agreed, double crop_nearness) noexcept nogil:
        """The map's own depth is only the starting guess. Trusting it would feed its errors back."""
        cdef Slot* slot = &self.slots[index]
        cdef int first = first_state(index), row, i
        cdef double by_camera[2][CAMERA_STATES]
        cdef double nearness = max(agreed.nearness, 0.0)
        cdef View view
        place(&slot.point, self.x, agreed.seen, agreed.seen.width, agreed.seen.height, nearness, 0, Noise(0, 0))
        slot.used, slot.point.key, slot.unseen = True, agreed.point.key, 0
        for row in range(2):
            slot.point.per_distortion[BEARING + row] = 0
        project(&slot.point, self.x, &view)
        # The bearing's error is the sighting's less the pose's, taken back through the lens.
        cdef double xx = view.by_point[0], xy = view.by_point[1], yy = view.by_point[LANDMARK_STATES + 1]
        cdef double det = xx * yy - xy * xy
        cdef double back[2][2]
        back = [[yy / det, -xy / det], [-xy / det, xx / det]]
        for row in range(2):
            for i in range(CAMERA_STATES):
                by_camera[row][i] = -back[row][0] * view.by_camera[i] - back[row][1] * view.by_camera[CAMERA_STATES + i]
                add_scaled(self.P + (first + row) * STATES, by_camera[row][i], self.P + i * STATES)
        for row in range(2):
            for i in range(STATES):
                self.P[i * STATES + first + row] = self.P[(first + row) * STATES + i]
        for row in range(2):
            for i in range(row + 1):
                self.P[(first + row) * STATES + first + i] = self.P[(first + i) * STATES + first + row] = (
                    dot(by_camera[i], self.P + (first + row) * STATES, CAMERA_STATES)
                    + back[row][0] * back[i][0] * agreed.var_x + back[row][1] * back[i][1] * agreed.var_y)
        self.P[(first + NEARNESS) * (STATES + 1)] = square(0.3 * nearness + 0.3 * crop_nearness)
        for i in range(3):
            self.x[first + i] = slot.point.x[i]

    cdef void free(self, int index) noexcept nogil:
        cdef int state, i
        self.slots[index].used = False
        for state in range(first_state(index), first_state(index) + 3):
            for i in range(STATES):
                self.P[state * STATES + i] = self.P[i * STATES + state] = 0

    cdef void recentre(self) noexcept nogil:
        """Hand the camera's doubt about its position over to the points. Only their difference can be known."""
        cdef double* line
        cdef double near
        cdef int index, first, i, axis
        for index in range(SLOTS):  # P = T P, and then P = P T'
            if self.slots[index].used:
                first = first_state(index)
                near = self.x[first + NEARNESS]
                for axis in range(3):
                    if axis < 2:
                        add_scaled(self.P + (first + axis) * STATES, -near, self.P + (POSITION + axis) * STATES)
                    add_scaled(self.P + (first + axis) * STATES, near * self.x[first + axis],
                               self.P + (POSITION + 2) * STATES)
        memset(self.P + POSITION * STATES, 0, 3 * STATES * sizeof(double))
        for i in range(STATES):
            line = self.P + i * STATES
            for index in range(SLOTS):
                if self.slots[index].used:
                    first = first_state(index)
                    near = self.x[first + NEARNESS]
                    for axis in range(3):
                        line[first + axis] += near * (self.x[first + axis] * line[POSITION + 2]
                                                      - (line[POSITION + axis] if axis < 2 else 0))
            line[POSITION] = line[POSITION + 1] = line[POSITION + 2] = 0
        for i in range(STATES):  # rounding in the two passes differs, and asymmetry would grow
            for index in range(i):
                self.P[index * STATES + i] = self.P[i * STATES + index]

    cdef void steer(self, Camera* camera, double nearness) noexcept nogil:
        """Pull the map's angles, distortion and heading to this filter's. The two do not share a scale."""
        cdef double H[CAMERA_STATES]
        cdef const double* velocity = self.x + VELOCITY
        cdef double speed2 = dot(velocity, velocity, 3)
        cdef int state, i
        for state in range(SHAKE, DISTORTION + 1):
            for i in range(CAMERA_STATES):
                H[i] = i == state
            constrain(camera, H, self.x[state], square(DISTORTION_PULL if state == DISTORTION else ANGLE_PULL))
        if speed2 * square(nearness) > square(0.1):
            for state in range(3):  # the map's velocity has no part across this one
                memset(H, 0, sizeof(H))
                for i in range(3):
                    H[VELOCITY + i] = (i == state) - velocity[state] * velocity[i] / speed2
                constrain(camera, H, 0, square(HEADING_PULL) * (speed2 + square(0.3 / nearness)))


cdef inline void constrain(Camera* camera, const double* H, double value, double variance) noexcept nogil:
    cdef double gain[CAMERA_STATES]
    cdef double error = value - dot(H, camera.x, CAMERA_STATES)
    cdef int i
    kalman_gain(camera.P, CAMERA_STATES, H, variance, gain)
    for i in range(CAMERA_STATES):
        camera.x[i] += gain[i] * error


cdef inline void add_scaled(double* target, double factor, const double* source) noexcept nogil:
    cdef int i
    if factor != 0:
        for i in range(STATES):
            target[i] += factor * source[i]


cdef inline int youth(const Agreed* agreed) noexcept nogil:
    """Points seen only once or twice come last, as they may be nothing."""
    return -agreed.point.sightings if agreed.point.sightings >= 4 else -1000
