"""ByteTrack's constant-velocity Kalman filter on centre x, centre y, aspect ratio and height.

No matrix in it couples the four, so it is exactly four filters of two states each.
"""

from edgecount._native.boxes cimport Box, around


cdef struct Axis:
    double value, rate
    double value_var, covariance, rate_var


cdef struct BoxFilter:
    Axis axes[4]


cdef inline double value_noise(int axis, double height) noexcept nogil:
    return 1e-2 if axis == 2 else height / 20


cdef inline double rate_noise(int axis, double height) noexcept nogil:
    return 1e-5 if axis == 2 else height / 160


cdef inline void measure(Box box, double* out) noexcept nogil:
    out[0], out[1] = (box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2
    out[2], out[3] = (box.x2 - box.x1) / (box.y2 - box.y1), box.y2 - box.y1


cdef inline Box estimate(const BoxFilter* state) noexcept nogil:
    cdef double height = state.axes[3].value
    return around(state.axes[0].value, state.axes[1].value, state.axes[2].value * height, height)


cdef inline void start(BoxFilter* state, Box box) noexcept nogil:
    cdef double seen[4]
    cdef double value_sd, rate_sd
    cdef int i
    measure(box, seen)
    for i in range(4):
        value_sd = value_noise(i, seen[3]) * (1 if i == 2 else 2)
        rate_sd = rate_noise(i, seen[3]) * (1 if i == 2 else 10)
        state.axes[i] = Axis(seen[i], 0, value_sd * value_sd, 0, rate_sd * rate_sd)


cdef inline void advance(BoxFilter* state, double frames) noexcept nogil:
    """For a whole number of frames, this equals that many single steps."""
    cdef double height = state.axes[3].value, value_q, rate_q, extra = max(frames - 1, 0.0)
    cdef Axis* axis
    cdef int i
    for i in range(4):
        axis = &state.axes[i]
        value_q = frames * value_noise(i, height) * value_noise(i, height)
        rate_q = frames * rate_noise(i, height) * rate_noise(i, height)
        axis.value += frames * axis.rate
        axis.value_var += frames * (2 * axis.covariance + frames * axis.rate_var)
        axis.value_var += value_q + rate_q * extra * (2 * frames - 1) / 6
        axis.covariance += frames * axis.rate_var + rate_q * extra / 2
        axis.rate_var += rate_q


cdef inline void correct(BoxFilter* state, Box box) noexcept nogil:
    cdef double seen[4]
    cdef double height = state.axes[3].value, noise, total, error
    cdef Axis* axis
    cdef int i
    measure(box, seen)
    for i in range(4):
        axis = &state.axes[i]
        noise = 1e-1 if i == 2 else height / 20
        total = axis.value_var + noise * noise
        error = seen[i] - axis.value
        axis.value += axis.value_var / total * error
        axis.rate += axis.covariance / total * error
        axis.rate_var -= axis.covariance * axis.covariance / total
        axis.covariance *= 1 - axis.value_var / total
        axis.value_var *= 1 - axis.value_var / total
