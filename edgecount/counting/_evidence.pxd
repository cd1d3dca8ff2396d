"""What the sightings of one object add up to, and whether that is enough to count it. Every rule uses this."""

from libc.string cimport memset

cdef enum:
    CLASS_SLOTS = 4     # the classes with the most votes so far; a fifth replaces the weakest


cdef struct Standard:
    double threshold
    int min_sightings
    double min_surplus, weight_power, stale


cdef struct Evidence:
    int sightings, strong
    double weight, score, width, height     # sums, each sighting weighted by how whole it was
    double surplus
    bint proven
    long long classes[CLASS_SLOTS]
    double votes[CLASS_SLOTS]


cdef inline void clear(Evidence* evidence) noexcept nogil:
    memset(evidence, 0, sizeof(Evidence))


cdef inline void vote(Evidence* evidence, long long label, double votes) noexcept nogil:
    cdef int slot, weakest = 0
    for slot in range(CLASS_SLOTS):
        if evidence.classes[slot] == label:
            evidence.votes[slot] += votes
            return
        if evidence.votes[slot] < evidence.votes[weakest]:
            weakest = slot
    evidence.classes[weakest], evidence.votes[weakest] = label, votes


cdef inline long long winner(const Evidence* evidence) noexcept nogil:
    cdef int slot, best = 0
    for slot in range(CLASS_SLOTS):
        if evidence.votes[slot] > evidence.votes[best]:
            best = slot
    return evidence.classes[best]


cdef inline void witness(Evidence* evidence, const Standard* standard, double score, long long label,
                         double width, double height) noexcept nogil:
    cdef double weight = width * height
    evidence.sightings += 1
    evidence.strong += score >= standard.threshold
    evidence.weight += weight
    evidence.score += weight * score
    evidence.width += weight * width
    evidence.height += weight * height
    evidence.surplus = max(0.0, evidence.surplus + score / standard.threshold - standard.stale)
    vote(evidence, label, score)
    if evidence.strong >= standard.min_sightings and evidence.surplus >= standard.min_surplus:
        evidence.proven = True


cdef inline void pool(Evidence* evidence, const Evidence* other) noexcept nogil:
    cdef int slot
    evidence.sightings += other.sightings
    evidence.strong += other.strong
    evidence.weight += other.weight
    evidence.score += other.score
    evidence.width += other.width
    evidence.height += other.height
    evidence.surplus = max(evidence.surplus, other.surplus)
    evidence.proven |= other.proven
    for slot in range(CLASS_SLOTS):
        if other.votes[slot] > 0:
            vote(evidence, other.classes[slot], other.votes[slot])
