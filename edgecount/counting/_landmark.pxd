"""A landmark that may be an object to count, and what is known of such objects in general."""

from libc.math cimport exp, log, sqrt

from edgecount.counting._evidence cimport Evidence
from edgecount.counting._model cimport (
    LANDMARK_STATES, NEARNESS, SWAY, Noise, Point, Seen, View, dot, kalman_gain, square,
)


cdef struct Landmark:
    long long id
    Point point
    Evidence evidence
    long long track             # the track that last showed it
    long long born, seen        # frame numbers
    unsigned long long recent   # bit n is set if it was seen n frames before `seen`
    Seen last                   # its last box, relative to its view then and as seen from the anchor
    int stretch
    int missed                  # frames in view but unseen, since it was last seen
    int since_return            # sightings since it came back into view from the archive, or -1
    bint recognised             # under a new track, after it was counted
    bint reported, measured     # as counted; as having a sure depth
    double odometer             # at the time it was archived
    double first_size
    double wander[2]            # how far its sightings have lately dragged it
    double distance, depth
    double passed_s, nearest    # when the camera was abeam, judged from the nearest approach so far


cdef struct Population:
    # Running moments of the log size and log nearness of objects, which predict a new one's depth.
    Noise noise
    double aspect
    double ruler    # the log of their size in the map's unit. That unit drifts, and the crop's size does not.
    double count, size, nearness, size_var, nearness_var, covariance


cdef inline Population new_population() noexcept nogil:
    return Population(Noise(square(0.05), square(0.1)), 1, 0, 0, 0, 0, 0.08, 0.1, 0.05)


cdef inline void enrol(Population* population, const Landmark* landmark) noexcept nogil:
    cdef const Point* point = &landmark.point
    # The size at first sight, which is often partial, since that is what `guess_nearness` gets.
    cdef double size = log(landmark.first_size) - population.size, near = log(point.x[NEARNESS]) - population.nearness
    cdef double rate = 1 / min(population.count + 1, 40.0), spread_rate = 1 / min(population.count + 6, 40.0)
    population.size += rate * size
    population.nearness += rate * near
    population.aspect += spread_rate * (point.width / point.height - population.aspect)
    population.ruler += rate * (log(sqrt(point.width * point.height) / point.x[NEARNESS]) - population.ruler)
    if population.count:
        population.size_var += spread_rate * (size * size - population.size_var)
        population.nearness_var += spread_rate * (near * near - population.nearness_var)
        population.covariance += spread_rate * (size * near - population.covariance)
    population.count += 1


cdef inline double guess_nearness(const Population* population, double size, double* relative_sd) noexcept nogil:
    """Larger is nearer, as far as that has held for this crop. A flat scene soon learns that it does not."""
    cdef double slope = min(max(population.covariance / (population.size_var + 1e-3), 0.0), 1.0)
    cdef double unexplained = max(population.nearness_var - slope * population.covariance, 0.0)
    relative_sd[0] = 0.1 + 1.4 * sqrt(unexplained)
    if not population.count:
        return 1
    # The slight pull towards 1 keeps the map's arbitrary scale from wandering off in a long run.
    return exp(0.99 * population.nearness + slope * min(max(log(size) - population.size, -1.0), 1.0) + unexplained / 2)


cdef inline bint ever_together(const Landmark* seen_now, const Landmark* other) noexcept nogil:
    """Whether both showed in the same frames. Once is forgiven: detectors sometimes box one object twice."""
    if other.seen < seen_now.born:
        return False
    if seen_now.seen - max(seen_now.born, other.born) >= 64:
        return True
    cdef unsigned long long both = (seen_now.recent >> (seen_now.seen - other.seen)) & other.recent
    return both & (both - 1) != 0


cdef inline double separation(const Point* a, const View* view_a, const Point* b, const View* view_b,
                              double slack) noexcept nogil:
    """The squared Mahalanobis distance between two points in x, y and nearness, their sway left out."""
    cdef double P[9]
    cdef double apart[3]
    cdef double axis[3]
    cdef double gain[3]
    cdef double total = 0, error
    cdef int i, j
    for i in range(9):
        P[i] = 0
    add_covariance(a, view_a, slack, P)
    add_covariance(b, view_b, slack, P)
    apart[0] = view_a.x - a.x[SWAY] - view_b.x + b.x[SWAY]
    apart[1] = view_a.y - a.x[SWAY + 1] - view_b.y + b.x[SWAY + 1]
    apart[2] = view_a.nearness - view_b.nearness
    for i in range(3):  # condition on one coordinate after another
        error = apart[i]
        total += square(error) / P[4 * i]
        axis = [i == 0, i == 1, i == 2]
        kalman_gain(P, 3, axis, 0, gain)
        for j in range(3):
            apart[j] -= gain[j] * error
    return total


cdef inline void add_covariance(const Point* point, const View* view, double slack, double* P) noexcept nogil:
    cdef double J[3][3]
    cdef int i, j, k
    for i in range(3):
        J[0][i], J[1][i], J[2][i] = view.by_point[i], view.by_point[LANDMARK_STATES + i], (i == NEARNESS) * view.scale
    for i in range(3):
        for j in range(3):
            for k in range(3):
                P[3 * i + j] += J[i][k] * dot(point.P + k * LANDMARK_STATES, J[j], 3)
    P[0] += square(slack * view.width)
    P[4] += square(slack * view.height)
    P[8] += square(0.04 * view.nearness)


cdef inline double chance(const Landmark* landmark) noexcept nogil:
    """That it is detected in this frame, if it is in view."""
    cdef double real = 1 if landmark.reported else 0.6
    return real * (0.9 if landmark.missed == 0 and landmark.track else 0.5 if landmark.missed < 8 else 0.25)


cdef inline bint restless(const Landmark* landmark) noexcept nogil:
    """Whether it is new, or keeps moving in a way that no place can explain."""
    cdef const Point* point = &landmark.point
    return point.sightings == 1 or point.x[NEARNESS] < 0 or (
        square(landmark.wander[0]) + square(landmark.wander[1]) > point.width * point.height)
