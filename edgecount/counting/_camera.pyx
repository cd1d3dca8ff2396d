"""How the camera moves between frames, and which way the row runs."""

cimport cython
from libc.math cimport exp, fabs, sqrt

from edgecount.counting._model cimport CAMERA_STATES, DISTORTION, POSITION, SHAKE, VELOCITY, dot, real_lens, square

# The direction of travel is taken over steps this long, in depths of the crop, which shake cannot fake.
cdef double CHORD = 0.08
cdef double CHORD_WEIGHT = 0.15
# With nothing to see, the camera is taken to coast until it is this unsure, and then to wait.
cdef double MAX_TRAVEL_VARIANCE = 0.8
# The forward part of the travel is a guess until this many objects have a depth, and is then averaged over that many.
cdef double LEAN_FROM = 15
cdef double LEAN_OVER = 100


cdef inline double* at(Camera* camera, int row, int column) noexcept nogil:
    return &camera.P[row * CAMERA_STATES + column]


@cython.final
cdef class Motion:
    def __init__(self, settings):
        self.settings = settings
        self.nearness = 1
        self.direction = [1, 0, 0]
        self.scatter = [0.45, 0, 0, 0, 0.45, 0, 0, 0, 0.1]
        for axis in range(3):
            at(&self.camera, VELOCITY + axis, VELOCITY + axis)[0] = 3 * self.scatter[4 * axis]
        at(&self.camera, DISTORTION, DISTORTION)[0] = square(0.3)

    cdef void advance(self, double* x, double* P, int n, double step_s) noexcept nogil:
        """Predict a filter of n states, of which the camera's come first."""
        cdef double kept = exp(-step_s / self.settings.shake_s), unit = 1 / square(self.nearness), noise
        cdef double pace = 0.5 + self.nearness * sqrt(dot(x + VELOCITY, x + VELOCITY, 3))
        cdef int i, j
        step_s = min(step_s, 3.0) if self.travel_variance() < MAX_TRAVEL_VARIANCE else 0
        for i in range(3):
            x[POSITION + i] += step_s * x[VELOCITY + i]
            x[SHAKE + i] *= kept
            for j in range(n):
                P[(POSITION + i) * n + j] += step_s * P[(VELOCITY + i) * n + j]
                P[(SHAKE + i) * n + j] *= kept
        for i in range(3):
            for j in range(n):
                P[j * n + POSITION + i] += step_s * P[j * n + VELOCITY + i]
                P[j * n + SHAKE + i] *= kept
        for i in range(3):
            for j in range(3):
                noise = square(self.settings.acceleration) * self.scatter[3 * i + j]
                noise = (noise + (i == j) * square(self.settings.side_acceleration * pace)) * unit * step_s
                P[(VELOCITY + i) * n + VELOCITY + j] += noise
                P[(POSITION + i) * n + VELOCITY + j] += noise * step_s / 2
                P[(VELOCITY + i) * n + POSITION + j] += noise * step_s / 2
                P[(POSITION + i) * n + POSITION + j] += noise * step_s * step_s / 3
            P[(POSITION + i) * n + POSITION + i] += square(self.settings.bounce) * unit * step_s
            P[(SHAKE + i) * n + SHAKE + i] += (1 - kept * kept) * square(self.settings.shake)
        P[DISTORTION * n + DISTORTION] += square(self.settings.distortion_drift) * fabs(self.step)

    cdef void settle(self) noexcept nogil:
        """Once the frame's pose is known."""
        cdef double* position = self.camera.x + POSITION
        cdef double chord[3]
        cdef double turned[3]
        cdef int i, j
        self.camera.x[DISTORTION] = real_lens(self.camera.x[DISTORTION])
        for i in range(3):
            chord[i] = position[i] - self.chord_start[i]
        cdef double length2 = dot(chord, chord, 3), weight = max(CHORD_WEIGHT, 0.7 / (self.chords + 1))
        if length2 * square(self.nearness) > square(CHORD):
            for i in range(3):
                self.chord_start[i] = position[i]
                for j in range(3):
                    self.scatter[3 * i + j] += weight * (chord[i] * chord[j] / length2 - self.scatter[3 * i + j])
            for i in range(3):  # one step of power iteration, which keeps the sign
                turned[i] = dot(self.scatter + 3 * i, self.direction, 3) if self.chords else chord[i]
            for i in range(3):
                self.direction[i] = turned[i] / sqrt(dot(turned, turned, 3))
            self.chords += 1
        self.step = 0
        if self.chords:
            for i in range(3):
                self.step += (position[i] - self.last_position[i]) * self.direction[i] * self.nearness
                self.last_position[i] = position[i]
        self.travel += self.step
        self.least, self.most = min(self.least, self.travel), max(self.most, self.travel)

    cdef void learn_lean(self, double objects) noexcept nogil:
        """Call it for each object that gets its depth. It starts from a camera that looks square at the row."""
        cdef const double* along = self.direction
        cdef double slope = along[2] / max(1 - square(along[2]), 0.1), rate = 1 / min(objects - 5, LEAN_OVER)
        if objects > LEAN_FROM:
            self.lean[0] += rate * (slope * along[0] - self.lean[0])
            self.lean[1] += rate * (slope * along[1] - self.lean[1])
            self.lean[2] += rate * (square(along[2]) - self.lean[2])

    cdef double ahead(self, const double* ray) noexcept nogil:
        """Its part along the row. The present direction is too unsure for that, above all after bare ground."""
        cdef double along[3]
        if self.lean[2] > 0.5:  # the camera looks along the row
            return dot(ray, self.direction, 3)
        along = [self.direction[0], self.direction[1], dot(self.lean, self.direction, 2)]
        return dot(ray, along, 3) / sqrt(dot(along, along, 3) + 1e-12)

    cdef bint revisiting(self) noexcept nogil:
        return self.least + CHORD < self.travel < self.most - CHORD

    cdef double speed(self) noexcept nogil:
        """Signed, in depths of the crop per second."""
        return dot(self.camera.x + VELOCITY, self.direction, 3) * self.nearness

    cdef double travel_variance(self) noexcept nogil:
        cdef double total = 0
        cdef int i
        for i in range(3):
            total += at(&self.camera, POSITION + i, POSITION + i)[0]
        return total * square(self.nearness)

    cdef void widen(self, Camera* camera, double travel_variance, double angle_variance) noexcept nogil:
        cdef int i, j
        for i in range(3):
            for j in range(3):
                at(camera, POSITION + i, POSITION + j)[0] += (
                    travel_variance * self.scatter[3 * i + j] / square(self.nearness))
            at(camera, SHAKE + i, SHAKE + i)[0] += angle_variance

    cdef void forget_place(self) noexcept nogil:
        """Take the present pose as exact, as the origin of a new map."""
        cdef int i, j
        self.least = self.most = self.travel
        for i in range(CAMERA_STATES):
            if not (VELOCITY <= i < VELOCITY + 3 or i == DISTORTION):
                for j in range(CAMERA_STATES):
                    at(&self.camera, i, j)[0] = at(&self.camera, j, i)[0] = 0

    cdef Course course(self) noexcept nogil:
        return Course(self.direction, self.scatter, self.last_position, self.travel, self.least, self.most, self.chords)

    cdef void resume(self, const Course* course, const Camera* camera) noexcept nogil:
        """As if the camera had come straight here from that course."""
        cdef Course kept = course[0]
        cdef int i
        self.direction, self.scatter, self.last_position = kept.direction, kept.scatter, kept.last_position
        self.travel, self.least, self.most, self.chords = kept.travel, kept.least, kept.most, kept.chords
        self.camera = camera[0]
        for i in range(3):
            self.chord_start[i] = camera.x[POSITION + i]

    cdef void jump(self, const double* shift) noexcept nogil:
        """Move the camera to where it turns out to be. That is no motion, so it sets no direction."""
        cdef int i
        for i in range(3):
            self.camera.x[POSITION + i] += shift[i]
            self.chord_start[i] += shift[i]
            self.last_position[i] += shift[i]
        self.travel += dot(shift, self.direction, 3) * self.nearness
