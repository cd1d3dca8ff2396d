"""What the sightings of one object add up to, and whether that is enough to count it. Every rule uses this."""

cdef enum:
    CLASS_SLOTS = 4     # the classes with the most votes so far; a fifth replaces the weakest


cdef struct Standard:
    double threshold
    int min_sightings
    double first_belief, belief_rate, revisit_discount


cdef struct Evidence:
    int sightings, strong
    double weight, score, width, height     # sums, each sighting weighted by how whole it was
    double belief                           # a running mean of its scores, in thresholds
    bint proven
    long long classes[CLASS_SLOTS]
    double votes[CLASS_SLOTS]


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
                         double width, double height, bint revisit) noexcept nogil:
    cdef double weight = width * height, strength = score / standard.threshold
    if revisit:
        strength /= standard.revisit_discount
    if not evidence.sightings:
        evidence.belief = standard.first_belief
    evidence.sightings += 1
    evidence.strong += strength >= 1
    evidence.weight += weight
    evidence.score += weight * score
    evidence.width += weight * width
    evidence.height += weight * height
    evidence.belief += standard.belief_rate * (strength - evidence.belief)
    vote(evidence, label, score)
    if evidence.strong >= standard.min_sightings and evidence.belief >= 0.995:
        evidence.proven = True


cdef inline void pool(Evidence* evidence, const Evidence* other) noexcept nogil:
    cdef int slot
    evidence.sightings += other.sightings
    evidence.strong += other.strong
    evidence.weight += other.weight
    evidence.score += other.score
    evidence.width += other.width
    evidence.height += other.height
    evidence.belief = max(evidence.belief, other.belief)
    evidence.proven |= other.proven
    for slot in range(CLASS_SLOTS):
        if other.votes[slot] > 0:
            vote(evidence, other.classes[slot], other.votes[slot])
