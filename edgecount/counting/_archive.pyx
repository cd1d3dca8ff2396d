"""Counted landmarks that have left the picture, ordered by the travel at which they left it."""

cimport cython
from cython.operator cimport dereference, predecrement
from libcpp.pair cimport pair

from edgecount.counting._point cimport move_anchor

# On each side of the camera. The farthest are forgotten, which keeps memory flat in a run of any length.
cdef size_t CAPACITY = 20000


@cython.final
cdef class Archive:
    # sides[0] lies behind the camera and sides[1] ahead. Keys are signed so that the nearest come first.

    cdef bint empty(self) noexcept nogil:
        return self.sides[0].empty() and self.sides[1].empty()

    cdef void clear(self, int serial) noexcept nogil:
        self.serial = serial
        self.sides[0].clear()
        self.sides[1].clear()

    cdef void swap(self, Archive other) noexcept nogil:
        self.sides[0].swap(other.sides[0])
        self.sides[1].swap(other.sides[1])
        cdef double drift[2][3]
        drift = self.drift
        self.drift = other.drift
        other.drift = drift
        self.serial, other.serial = other.serial, self.serial

    cdef void shift(self, bint ahead, const double* move) noexcept nogil:
        """Move every landmark on one side, at no cost per landmark."""
        cdef int axis
        for axis in range(3):
            self.drift[ahead][axis] += move[axis]

    cdef void put(self, const Landmark* landmark, double travel, bint ahead) noexcept nogil:
        cdef Filed filed = Filed(self.serial, ahead, travel if ahead else -travel, landmark[0])
        move_anchor(&filed.landmark.point, self.drift[ahead], -1)
        self.file(&filed)
        if self.keeps_journal:
            self.journal.push_back(filed)

    cdef void file(self, const Filed* filed) noexcept nogil:
        cdef multimap[double, Landmark]* side = &self.sides[filed.ahead != 0]
        cdef multimap[double, Landmark].iterator farthest
        side.insert(pair[double, Landmark](filed.key, filed.landmark))
        if side.size() > CAPACITY:
            farthest = side.end()
            side.erase(predecrement(farthest))

    cdef void take(self, double travel, double reach, vector[Landmark]* out) noexcept nogil:
        """Move out the landmarks that a camera within `reach` of `travel` has come back to."""
        self.take_side(False, travel, reach, out)
        self.take_side(True, travel, reach, out)

    cdef void take_side(self, bint ahead, double travel, double reach, vector[Landmark]* out) noexcept nogil:
        cdef multimap[double, Landmark]* side = &self.sides[ahead]
        while not side.empty() and dereference(side.begin()).first < (travel if ahead else -travel) + reach:
            out.push_back(dereference(side.begin()).second)
            move_anchor(&out.back().point, self.drift[ahead], 1)
            side.erase(side.begin())
