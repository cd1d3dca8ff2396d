"""The camera, a landmark, and how the one sees the other.

Picture coordinates are pixels from the centre, divided by a guessed focal length. A wrong guess
does no harm, since it only rescales depth and the forward part of the travel. The world's axes are
those of the camera at rest, and its unit is arbitrary: the crop starts at a depth of about 1.
"""

from libc.math cimport sqrt

cdef enum:
    # The camera's state.
    POSITION = 0
    VELOCITY = 3
    SHAKE = 6           # three small angles that drift back to zero
    DISTORTION = 9      # radial, in the division model (Fitzgibbon 2001)
    CAMERA_STATES = 10
    # A landmark's state.
    BEARING = 0         # x and y, from where the camera stood when it was first seen
    NEARNESS = 2        # inverse depth from there (Civera et al. 2008)
    SWAY = 3            # x and y off its place: wind, and the detector's slower errors
    LANDMARK_STATES = 5


cdef struct Settings:  # `MapSettings` explains these
    double acceleration, side_acceleration, bounce, shake, shake_s, distortion_drift
    double map_drift, depth_drift, sway_s, hidden_part, gate
    double new_object, same_track, size_sd, merge_distance, lost_sd, relocate_odds
    double doubt_limit, merge_slack, return_gain


cdef struct Camera:
    double x[CAMERA_STATES]
    double P[CAMERA_STATES * CAMERA_STATES]


cdef struct Noise:
    # Variances of a kind of landmark's sightings, in units of its size squared. Learnt on the way.
    double jitter, sway


cdef struct Point:
    # The geometry of a landmark.
    double anchor[3]
    double x[LANDMARK_STATES]
    double P[LANDMARK_STATES * LANDMARK_STATES]
    # How x depends on the distortion that it was fitted with (Friedland's separate-bias filter, 1969).
    double per_distortion[LANDMARK_STATES]
    double distortion
    double width, height    # of the whole object, as seen from the anchor
    int sightings
    long long key           # tells it from every other point


cdef struct View:
    # Where a point should show.
    bint in_front
    double x, y, width, height, nearness
    double ray[3]
    double scale            # its size now, over its size from the anchor
    double by_point[2 * LANDMARK_STATES]
    double by_camera[2 * CAMERA_STATES]
    double xx, xy, yy       # the covariance of x and y that comes from the point alone


cdef struct Seen:
    # A box or a corner, in picture coordinates.
    double x, y, width, height
    int cut_x, cut_y        # -1 or 1 where the frame's edge cuts it on that side


cdef struct Residual:
    double x, y
    double var_x, var_y     # of the sighting alone


cdef inline double square(double value) noexcept nogil:
    return value * value


cdef inline double real_lens(double distortion) noexcept nogil:
    """From slight pincushion to an action camera's fisheye."""
    return min(max(distortion, -1.3), 0.2)


cdef inline double mahalanobis(double x, double y, double xx, double xy, double yy) noexcept nogil:
    """Squared."""
    return (yy * x * x - 2 * xy * x * y + xx * y * y) / (xx * yy - xy * xy)


cdef inline void spread(const double* J, const double* P, int n, double* out) noexcept nogil:
    """xx, xy and yy of J P J', for a J of two rows."""
    cdef double upper, lower
    cdef int i, j
    out[0] = out[1] = out[2] = 0
    for i in range(n):
        upper = lower = 0
        for j in range(n):
            upper += P[i * n + j] * J[j]
            lower += P[i * n + j] * J[n + j]
        out[0] += J[i] * upper
        out[1] += J[i] * lower
        out[2] += J[n + i] * lower


cdef inline double dot(const double* a, const double* b, int n) noexcept nogil:
    cdef double total = 0
    cdef int i
    for i in range(n):
        total += a[i] * b[i]
    return total


cdef inline void kalman_gain(double* P, int n, const double* H, double variance, double* gain) noexcept nogil:
    """Fold one scalar measurement into the covariance P, and give its gain."""
    cdef double PH[CAMERA_STATES]
    cdef int i, j
    for i in range(n):
        PH[i] = dot(P + i * n, H, n)
    variance = 1 / (variance + dot(H, PH, n))
    for i in range(n):
        gain[i] = PH[i] * variance
        for j in range(n):
            P[i * n + j] -= PH[i] * PH[j] * variance


cdef inline void project(const Point* point, const double* camera, View* view) noexcept nogil:
    cdef double state[LANDMARK_STATES]
    cdef double moved[3]
    cdef double ray[3]
    cdef double covariance[3]
    cdef double J[2][3]  # of x and y by the ray
    cdef const double* turn = camera + SHAKE
    cdef double k = camera[DISTORTION]
    cdef int i, row
    for i in range(LANDMARK_STATES):
        state[i] = point.x[i] + point.per_distortion[i] * (k - point.distortion)
    for i in range(3):
        moved[i] = camera[POSITION + i] - point.anchor[i]
        ray[i] = (state[BEARING + i] if i < 2 else 1) - state[NEARNESS] * moved[i]
        view.ray[i] = ray[i]
    cdef double depth = ray[2] + turn[0] * ray[1] - turn[1] * ray[0]
    view.in_front = depth > 0.05
    depth = max(depth, 0.05)
    cdef double x = (ray[0] + turn[1] * ray[2] - turn[2] * ray[1]) / depth
    cdef double y = (ray[1] + turn[2] * ray[0] - turn[0] * ray[2]) / depth
    cdef double radius2 = x * x + y * y, root = sqrt(max(1 - 4 * k * radius2, 0.2))
    cdef double bend = 2 / (1 + root), slope = 2 * bend * bend * k / root
    J[0][0], J[1][1] = (bend + slope * x * x) / depth, (bend + slope * y * y) / depth
    J[0][1] = J[1][0] = slope * x * y / depth
    view.x, view.y = bend * x + state[SWAY], bend * y + state[SWAY + 1]
    view.scale, view.nearness = bend / depth, state[NEARNESS] / depth
    view.width, view.height = point.width * view.scale, point.height * view.scale

    cdef double* by_point
    cdef double* by_camera
    for row in range(2):
        J[row][2] = -J[row][0] * x - J[row][1] * y
        by_point, by_camera = view.by_point + row * LANDMARK_STATES, view.by_camera + row * CAMERA_STATES
        by_point[BEARING], by_point[BEARING + 1], by_point[NEARNESS] = J[row][0], J[row][1], -dot(J[row], moved, 3)
        by_point[SWAY], by_point[SWAY + 1] = 1 - row, row
        for i in range(3):
            by_camera[POSITION + i], by_camera[VELOCITY + i] = -state[NEARNESS] * J[row][i], 0
        by_camera[SHAKE] = J[row][2] * ray[1] - J[row][1] * ray[2]
        by_camera[SHAKE + 1] = J[row][0] * ray[2] - J[row][2] * ray[0]
        by_camera[SHAKE + 2] = J[row][1] * ray[0] - J[row][0] * ray[1]
        by_camera[DISTORTION] = ((y if row else x) * bend * bend * radius2 / root
                                 + dot(by_point, point.per_distortion, LANDMARK_STATES))
    spread(view.by_point, point.P, LANDMARK_STATES, covariance)
    view.xx, view.xy, view.yy = covariance[0], covariance[1], covariance[2]
