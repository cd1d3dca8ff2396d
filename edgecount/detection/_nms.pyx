"""The two passes over every pair of a picture's boxes."""

import numpy as np

from libcpp.vector cimport vector

from edgecount._native.boxes cimport Box, box_at, iou


cdef inline double area(Box box) noexcept nogil:
    return (box.x2 - box.x1) * (box.y2 - box.y1)


cdef inline double shared_area(Box a, Box b) noexcept nogil:
    return max(min(a.x2, b.x2) - max(a.x1, b.x1), 0.0) * max(min(a.y2, b.y2) - max(a.y1, b.y1), 0.0)


def survivors(const double[:, ::1] boxes, const double[::1] scores, const long long[::1] order, double max_iou):
    """The rows that NMS keeps. `order` gives them best first. A score of 0 is no box."""
    result = np.empty(order.shape[0], np.int64)
    cdef long long[::1] rows = result
    cdef vector[Box] kept
    cdef Box box, other
    cdef Py_ssize_t i
    for i in range(order.shape[0]):
        if not scores[order[i]] > 0:
            continue
        box = box_at(boxes, order[i])
        for other in kept:
            if iou(box, other) > max_iou:
                break
        else:
            rows[kept.size()] = order[i]
            kept.push_back(box)
    return result[:kept.size()]


def boxes_held(const double[:, ::1] boxes, const double[::1] scores, double inside_share, double score_share):
    """For each box, how many others lie in it by `inside_share` and have over `score_share` of its score."""
    result = np.zeros(boxes.shape[0], np.int64)
    cdef long long[::1] held = result
    cdef Py_ssize_t i, j
    for i in range(boxes.shape[0]):
        for j in range(boxes.shape[0]):
            if i != j and scores[j] > score_share * scores[i]:
                held[i] += shared_area(box_at(boxes, i), box_at(boxes, j)) > inside_share * area(box_at(boxes, j))
    return result
