cimport cython

from edgecount.counting._model cimport Camera, Settings


cdef struct Course:
    # The fields of `Motion` that a blind spell spoils.
    double direction[3]
    double scatter[9]
    double last_position[3]
    double travel, least, most
    int chords


@cython.final
cdef class Motion:
    cdef Camera camera
    cdef Settings settings
    cdef double nearness        # of the crop: the scale of everything else
    cdef double direction[3]    # of travel, a unit vector
    cdef double scatter[9]      # of the recent directions
    cdef double lean[3]         # long-run means: the forward travel per unit of x and y travel, and its square
    cdef double chord_start[3]
    cdef double last_position[3]
    cdef int chords
    cdef double travel          # signed, along `direction`, in depths of the crop
    cdef double step            # its change in this frame
    cdef double least, most     # of the travel so far

    cdef void advance(self, double* x, double* P, int n, double step_s) noexcept nogil
    cdef void settle(self) noexcept nogil
    cdef void learn_lean(self, double objects) noexcept nogil
    cdef double ahead(self, const double* ray) noexcept nogil
    cdef bint revisiting(self) noexcept nogil
    cdef double speed(self) noexcept nogil
    cdef double travel_variance(self) noexcept nogil
    cdef void widen(self, Camera* camera, double travel_variance, double angle_variance) noexcept nogil
    cdef void forget_place(self) noexcept nogil
    cdef Course course(self) noexcept nogil
    cdef void resume(self, const Course* course, const Camera* camera) noexcept nogil
    cdef void jump(self, const double* shift) noexcept nogil
