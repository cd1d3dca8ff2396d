cimport cython
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from edgecount._native.boxes cimport Box


@cython.final
cdef class BoxIndex:
    cdef vector[Box] boxes
    cdef vector[pair[double, int]] lefts
    cdef double widest
    cdef vector[int] found

    cdef void clear(self) noexcept nogil
    cdef void add(self, Box box) noexcept nogil
    cdef void build(self) noexcept nogil
    cdef void search(self, Box window) noexcept nogil


@cython.final
cdef class Matcher:
    cdef vector[int] starts, columns
    cdef vector[double] costs
    cdef vector[int] column_of, row_of
    cdef vector[double] row_price, column_price, distance
    cdef vector[int] came_from, done, frontier, settled

    cdef void clear(self) noexcept nogil
    cdef void offer(self, int column, double cost) noexcept nogil
    cdef void end_row(self) noexcept nogil
    cdef void solve(self, int columns) noexcept nogil
    cdef void augment(self, int start, int columns) noexcept nogil
    cdef void relax(self, int row, int column, double distance) noexcept nogil
