"""One landmark's own Kalman filter, given the camera."""

from libc.math cimport fabs
from libc.string cimport memset

from edgecount.counting._model cimport (
    BEARING, CAMERA_STATES, DISTORTION, LANDMARK_STATES, NEARNESS, POSITION, SHAKE, SWAY,
    Noise, Point, Residual, Seen, Settings, View, dot, kalman_gain, project, square,
)


cdef inline double* variance(Point* point, int state) noexcept nogil:
    return &point.P[state * (LANDMARK_STATES + 1)]


cdef inline void move_anchor(Point* point, const double* move, double times) noexcept nogil:
    cdef int axis
    for axis in range(3):
        point.anchor[axis] += times * move[axis]


cdef inline void place(Point* point, const double* camera, Seen seen, double width, double height,
                       double nearness, double nearness_sd, Noise noise) noexcept nogil:
    """Start a point from one sighting of an object whose whole size is taken to be width x height."""
    cdef double x = seen.x + seen.cut_x * (width - seen.width) / 2, y = seen.y + seen.cut_y * (height - seen.height) / 2
    cdef double radius2 = x * x + y * y, bend = max(1 + camera[DISTORTION] * radius2, 0.15)
    cdef const double* turn = camera + SHAKE
    cdef double depth, stretch, sway = noise.sway * width * height
    cdef int i
    x, y = x / bend, y / bend
    depth = 1 - turn[0] * y + turn[1] * x
    memset(point, 0, sizeof(Point))
    point.anchor = [camera[POSITION], camera[POSITION + 1], camera[POSITION + 2]]
    point.x[BEARING], point.x[BEARING + 1] = (x - turn[1] + turn[2] * y) / depth, (y - turn[2] * x + turn[0]) / depth
    point.x[NEARNESS], point.distortion = nearness, camera[DISTORTION]
    point.width, point.height, point.sightings = width / bend, height / bend, 1
    variance(point, NEARNESS)[0] = square(nearness_sd)
    for i in range(2):
        point.per_distortion[BEARING + i] = -point.x[BEARING + i] * radius2 / bend
        # How far the bearing moves for a step in the picture. At a wide lens's edge it is several steps.
        stretch = (1 - 2 * camera[DISTORTION] * bend * square(point.x[BEARING + i])) / bend
        variance(point, BEARING + i)[0] = (sway + noise.jitter * width * height) * stretch * stretch
        variance(point, SWAY + i)[0] = sway
        point.P[(BEARING + i) * LANDMARK_STATES + SWAY + i] = -sway * stretch
        point.P[(SWAY + i) * LANDMARK_STATES + BEARING + i] = -sway * stretch


cdef inline void relax(Point* point, const double* camera, double kept, double sway, double drift,
                       double depth_drift) noexcept nogil:
    """Let time pass: the share `kept` of the sway remains, and the place grows a little less certain."""
    cdef int i, j
    for i in range(SWAY, SWAY + 2):
        point.x[i] *= kept
        point.per_distortion[i] *= kept
        for j in range(LANDMARK_STATES):
            point.P[i * LANDMARK_STATES + j] *= kept
            point.P[j * LANDMARK_STATES + i] *= kept
        variance(point, i)[0] += (1 - kept * kept) * sway
        variance(point, i - SWAY + BEARING)[0] += drift
    # The depth changes along the present line of sight, so that where it shows now stays as sure as it was.
    cdef double sight[3]
    sight = [camera[POSITION] - point.anchor[0], camera[POSITION + 1] - point.anchor[1], 1]
    for i in range(3):
        for j in range(3):
            point.P[i * LANDMARK_STATES + j] += depth_drift * sight[i] * sight[j]


cdef inline Residual compare(const View* view, Seen seen, Noise noise, double hidden_part) noexcept nogil:
    """A box around part of an object is off centre by up to half of what is missing."""
    cdef double jitter = noise.jitter * view.width * view.height
    cdef double missing_x = (view.width - seen.width) / 2, missing_y = (view.height - seen.height) / 2
    return Residual(
        seen.x + seen.cut_x * max(missing_x, 0.0) - view.x,
        seen.y + seen.cut_y * max(missing_y, 0.0) - view.y,
        jitter + square(hidden_part * max(fabs(missing_x) - 0.03 * view.width, 0.0)) * (0.3 if seen.cut_x else 1),
        jitter + square(hidden_part * max(fabs(missing_y) - 0.03 * view.height, 0.0)) * (0.3 if seen.cut_y else 1),
    )


cdef inline double size_odds(const View* view, Seen seen, double size_sd) noexcept nogil:
    """How much likelier this size is from this object than from any. Part of it may be hidden, or have been."""
    cdef double wider = 0 if seen.cut_x and seen.width < view.width else seen.width / view.width - 1
    cdef double taller = 0 if seen.cut_y and seen.height < view.height else seen.height / view.height - 1
    return 2.5 / (1 + 0.5 * (square(wider) + square(taller)) / square(size_sd))


cdef inline void observe(Point* point, const View* view, double distortion, Residual residual,
                         double discount) noexcept nogil:
    """Correct the point by one sighting, whose variance is multiplied by `discount`."""
    cdef double change[LANDMARK_STATES]
    cdef double gain[LANDMARK_STATES]
    cdef double before[LANDMARK_STATES]
    cdef const double* H
    cdef double error, by_distortion
    cdef int i, row
    for i in range(LANDMARK_STATES):
        point.x[i] += point.per_distortion[i] * (distortion - point.distortion)
        change[i] = before[i] = 0
    point.distortion = distortion
    for row in range(2):
        H = view.by_point + row * LANDMARK_STATES
        kalman_gain(point.P, LANDMARK_STATES, H, discount * (residual.var_y if row else residual.var_x), gain)
        error = (residual.y if row else residual.x) - dot(H, change, LANDMARK_STATES)
        by_distortion = view.by_camera[row * CAMERA_STATES + DISTORTION] + dot(H, before, LANDMARK_STATES)
        for i in range(LANDMARK_STATES):
            change[i] += gain[i] * error
            before[i] -= gain[i] * by_distortion
    for i in range(LANDMARK_STATES):
        point.x[i] += change[i]
        point.per_distortion[i] += before[i]
    point.sightings += 1


cdef inline void resize(Point* point, const View* view, Seen seen) noexcept nogil:
    """Follow the whole size: up quickly, as more of the object shows, and down slowly."""
    cdef double rate = 1.0 / min(point.sightings, 30)
    cdef double wider = (seen.width - view.width) / view.scale, taller = (seen.height - view.height) / view.scale
    point.width += wider * (max(rate, 0.2) if wider > 0 else 0 if seen.cut_x else rate / 2)
    point.height += taller * (max(rate, 0.2) if taller > 0 else 0 if seen.cut_y else rate / 2)


cdef inline void learn_noise(Noise* noise, const Point* point, const View* view, Residual residual,
                             double rate) noexcept nogil:
    """Before `observe`. Both estimates are clipped, so that wrong matches cannot run away with them."""
    cdef double area = view.width * view.height
    cdef double surprise = (square(residual.x) / (view.xx + residual.var_x)
                            + square(residual.y) / (view.yy + residual.var_y)) / 2
    cdef double sway = (square(point.x[SWAY]) + square(point.x[SWAY + 1]) + point.P[SWAY * (LANDMARK_STATES + 1)]
                        + point.P[(SWAY + 1) * (LANDMARK_STATES + 1)]) / (2 * area)
    if residual.var_x + residual.var_y > 3 * noise.jitter * area:  # partly hidden, which is not noise
        return
    noise.jitter = min(max(noise.jitter * (1 + rate * (min(surprise, 4.0) - 0.85)), 4e-4), 0.02)
    noise.sway = min(max(noise.sway + 3 * rate * (min(1.03 * sway, 6 * noise.sway) - noise.sway), 1e-3), 0.25)


cdef inline void move_to_other_map(Point* point, const double* shift) noexcept nogil:
    """Its depth grows less sure, since the two maps' scales may differ."""
    move_anchor(point, shift, 1)
    variance(point, NEARNESS)[0] += square(0.15 * point.x[NEARNESS])


cdef inline void turn_bearing(Point* point, const double* turn) noexcept nogil:
    """Make it show where it would if the camera's shake had changed by `turn`."""
    point.x[BEARING] += turn[1]
    point.x[BEARING + 1] -= turn[0]
