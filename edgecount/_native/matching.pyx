"""Optimal assignment between two sets of boxes, at a cost that follows the number of near pairs."""

import numpy as np

cimport cython
from libc.math cimport INFINITY
from libcpp.algorithm cimport lower_bound, sort


@cython.final
cdef class BoxIndex:
    """Finds the boxes that touch a window. Boxes are numbered as they are added."""

    cdef void clear(self) noexcept nogil:
        self.boxes.clear()
        self.lefts.clear()
        self.widest = 0

    cdef void add(self, Box box) noexcept nogil:
        self.lefts.push_back(pair[double, int](box.x1, self.boxes.size()))
        self.boxes.push_back(box)
        self.widest = max(self.widest, box.x2 - box.x1)

    cdef void build(self) noexcept nogil:
        sort(self.lefts.begin(), self.lefts.end())

    cdef void search(self, Box window) noexcept nogil:
        """Fill `found`."""
        cdef pair[double, int] leftmost = pair[double, int](window.x1 - self.widest, 0)
        cdef size_t at = lower_bound(self.lefts.begin(), self.lefts.end(), leftmost) - self.lefts.begin()
        cdef Box* box
        self.found.clear()
        while at < self.lefts.size() and self.lefts[at].first <= window.x2:
            box = &self.boxes[self.lefts[at].second]
            if (box.x2 >= window.x1) & (box.y1 <= window.y2) & (box.y2 >= window.y1):
                self.found.push_back(self.lefts[at].second)
            at += 1


@cython.final
cdef class Matcher:
    """The matching of least total cost, by shortest augmenting paths (Jonker and Volgenant 1987).

    Staying unmatched costs 0, so only pairs of negative cost are worth offering. Offer a row's
    pairs, end the row, and after `solve` read `column_of` and `row_of`, where -1 is unmatched.
    """

    cdef void clear(self) noexcept nogil:
        self.starts.assign(1, 0)
        self.columns.clear()
        self.costs.clear()

    cdef void offer(self, int column, double cost) noexcept nogil:
        if cost < 0:
            self.columns.push_back(column)
            self.costs.push_back(cost)

    cdef void end_row(self) noexcept nogil:
        self.starts.push_back(self.columns.size())

    cdef void solve(self, int columns) noexcept nogil:
        # Column `columns + row` is that row's private way of staying unmatched.
        cdef int row, rows = self.starts.size() - 1
        self.column_of.assign(rows, -1)
        self.row_of.assign(columns + rows, -1)
        self.row_price.assign(rows, 0)
        self.column_price.assign(columns + rows, 0)
        self.distance.assign(columns + rows, INFINITY)
        self.came_from.resize(columns + rows)
        self.done.assign(columns + rows, False)
        for row in range(rows):
            if self.starts[row] < self.starts[row + 1]:
                self.augment(row, columns)
        for row in range(rows):
            if self.column_of[row] >= columns:
                self.column_of[row] = -1

    cdef void augment(self, int start, int columns) noexcept nogil:
        cdef int row = start, column = -1, edge
        cdef size_t i, nearest
        cdef double reached = 0
        self.frontier.clear()
        self.settled.clear()
        while row >= 0:
            for edge in range(self.starts[row], self.starts[row + 1]):
                self.relax(row, self.columns[edge], reached + self.costs[edge] - self.row_price[row])
            self.relax(row, columns + row, reached - self.row_price[row])
            nearest = 0
            for i in range(1, self.frontier.size()):
                if self.distance[self.frontier[i]] < self.distance[self.frontier[nearest]]:
                    nearest = i
            column = self.frontier[nearest]
            self.frontier[nearest] = self.frontier.back()
            self.frontier.pop_back()
            reached = self.distance[column]
            self.settled.push_back(column)
            self.done[column] = True
            row = self.row_of[column]

        self.row_price[start] += reached
        for i in range(self.settled.size()):
            edge = self.settled[i]
            self.column_price[edge] -= reached - self.distance[edge]
            if self.row_of[edge] >= 0:
                self.row_price[self.row_of[edge]] += reached - self.distance[edge]
            self.distance[edge], self.done[edge] = INFINITY, False
        for i in range(self.frontier.size()):
            self.distance[self.frontier[i]] = INFINITY
        while row != start:
            row = self.came_from[column]
            self.row_of[column] = row
            self.column_of[row], column = column, self.column_of[row]

    cdef void relax(self, int row, int column, double distance) noexcept nogil:
        distance -= self.column_price[column]
        if not self.done[column] and distance < self.distance[column]:
            if self.distance[column] == INFINITY:
                self.frontier.push_back(column)
            self.distance[column], self.came_from[column] = distance, row


def match(const long long[::1] rows, const long long[::1] columns, const double[::1] gains):
    """Of the pairs offered, in order of row, a mask of those in the matching with the largest total gain."""
    chosen = np.zeros(rows.shape[0], np.bool_)
    cdef unsigned char[::1] mask = chosen
    cdef Matcher matcher = Matcher()
    cdef Py_ssize_t edge
    cdef long long row = 0, width = 0
    matcher.clear()
    for edge in range(rows.shape[0]):
        while row < rows[edge]:
            matcher.end_row()
            row += 1
        matcher.offer(columns[edge], -gains[edge])
        width = max(width, columns[edge] + 1)
    matcher.end_row()
    matcher.solve(width)
    for edge in range(rows.shape[0]):
        mask[edge] = matcher.column_of[rows[edge]] == columns[edge]
    return chosen
