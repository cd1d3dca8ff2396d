"""One track's evidence, for the rules that are written in Python."""

from edgecount.counting cimport _evidence


cdef class Witness:
    cdef _evidence.Standard standard
    cdef _evidence.Evidence evidence

    def __init__(self, standard):
        self.standard = standard

    def see(self, double score, long long label, double width, double height):
        """Add a sighting, and return whether the object is proven."""
        _evidence.witness(&self.evidence, &self.standard, score, label, width, height, False)
        return self.evidence.proven

    def describe(self):
        """Class, confidence, width and height."""
        cdef _evidence.Evidence* evidence = &self.evidence
        return (_evidence.winner(evidence), evidence.score / evidence.weight,
                evidence.width / evidence.weight, evidence.height / evidence.weight)
