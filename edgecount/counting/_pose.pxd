cimport cython
from libcpp.vector cimport vector

from edgecount._native.matching cimport BoxIndex
from edgecount.counting._model cimport Camera, Noise, Point, Residual, Seen, Settings, View


cdef struct Voter:
    const Point* point
    Noise noise
    double chance       # that it is detected, if it is in view
    bint is_corner
    int first, last     # its range of pairs
    View view
    double xx, xy, yy   # the covariance of its view that comes from the camera


cdef struct Pair:
    int voter
    Seen seen
    Residual residual
    double odds         # of this pairing against chance, for an exact hit and a unit covariance


cdef struct Proposal:
    double score
    double x, y         # how it moves the first voter


cdef struct Agreed:
    const Point* point
    Seen seen
    double nearness
    double var_x, var_y     # for a filter that takes the sway as independent noise
    bint is_corner, taken


@cython.final
cdef class PoseFinder:
    cdef Settings settings
    cdef double half_width, half_height
    cdef vector[Seen] boxes
    cdef vector[double] room    # the area that each box has to itself, once it is measured
    cdef BoxIndex index
    cdef vector[Voter] voters
    cdef vector[Pair] pairs
    cdef vector[Agreed] agreed
    cdef vector[Proposal] proposals
    cdef double margin      # of the last vote's winner, over the best proposal for another place

    cdef void clear_boxes(self) noexcept nogil
    cdef void add_box(self, Seen seen) noexcept nogil
    cdef void measure_crowding(self) noexcept nogil
    cdef void clear_voters(self) noexcept nogil
    cdef void add_object(self, const Point* point, Noise noise, double chance) noexcept nogil
    cdef void add_corner(self, const Point* point, Noise noise, Seen seen) noexcept nogil
    cdef double vote(self, const Camera* camera, double* shift) noexcept nogil
    cdef void pair_up(self, const Camera* camera) noexcept nogil
    cdef double support(self, const double* shift) noexcept nogil
    cdef void refine(self, Camera* camera, double* shift) noexcept nogil
