"""Turns timestamps as they come (repeated, backward, NaN) into steps that are always forward."""

from libc.math cimport NAN, isfinite, isnan


cdef struct Clock:
    double now_s        # never goes back
    double usual_s      # the recent step, which stands in for a bad one
    double trusted_s    # the last stamp that made sense
    double guessed_s    # the time made up since then
    double previous_s   # the last finite stamp, sensible or not


cdef inline Clock new_clock(double usual_s) noexcept nogil:
    return Clock(0, usual_s, NAN, 0, NAN)


cdef inline double tick(Clock* clock, double stamp_s) noexcept nogil:
    """Take a frame's timestamp, and return the seconds since the frame before."""
    cdef double step_s = clock.usual_s
    if not isfinite(stamp_s):
        clock.guessed_s += step_s
    else:
        if isnan(clock.trusted_s):
            clock.now_s = stamp_s - step_s
        elif stamp_s > clock.trusted_s:
            step_s = max(stamp_s - clock.trusted_s - clock.guessed_s, 0.1 * clock.usual_s)
            clock.usual_s += 0.1 * (min(step_s, 2 * clock.usual_s) - clock.usual_s)
        elif clock.previous_s < stamp_s < clock.trusted_s:  # the source's clock was set back, and runs on from there
            step_s = min(stamp_s - clock.previous_s, 2 * clock.usual_s)
        else:
            clock.guessed_s += step_s
            clock.previous_s = stamp_s
            clock.now_s += step_s
            return step_s
        clock.trusted_s = clock.previous_s = stamp_s
        clock.guessed_s = 0
    clock.now_s += step_s
    return step_s
