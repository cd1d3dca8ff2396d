"""Finding the camera's pose in one frame, before any box is matched for good.

Each pairing of a landmark with a sighting proposes the likeliest change of pose that would explain
it (one-point RANSAC, Civera et al. 2010). All landmarks vote on each proposal, each with its own
parallax. The pairings that agree with the winner then correct the camera's Kalman filter.
"""

cimport cython
from libc.math cimport INFINITY, M_PI, exp, fabs, log, log1p, sqrt
from libc.string cimport memset

from edgecount._native.boxes cimport around
from edgecount.counting._model cimport (
    CAMERA_STATES, LANDMARK_STATES, NEARNESS, POSITION, dot, kalman_gain, mahalanobis, project, spread, square,
)
from edgecount.counting._point cimport compare, size_odds

cdef size_t MAX_PROPOSALS = 160
# When nearly every landmark has one candidate, the first few proposals all say the same.
cdef size_t ENOUGH_PROPOSALS = 10
cdef double SEARCH_SD = 3.5
# One pairing cannot tell roll from the other motions, so the rest agree with it only this well.
cdef double VOTE_SLACK = square(0.004)
# The area of the picture over which a badly followed corner may land.
cdef double CORNER_ODDS = 0.002
# Proposals that differ by more than this, in picture coordinates, are rivals.
cdef double ANOTHER_PLACE = 0.1
# Each object in view adds this to the factor on a corner's variance.
cdef double CORNER_DISCOUNT = 0.3
# About this many sightings in a row share one error.
cdef double CORRELATION = 4
# The squared Mahalanobis distance within which a pairing agrees with a pose.
cdef double AGREE = 12
# The reach over which boxes crowd each other, in picture coordinates: about one object's width.
cdef double CROWD_SD = 0.08


@cython.final
cdef class PoseFinder:
    def __init__(self, settings, half_width, half_height):
        self.settings, self.half_width, self.half_height = settings, half_width, half_height
        self.index = BoxIndex()

    cdef void clear_boxes(self) noexcept nogil:
        self.boxes.clear()
        self.room.clear()
        self.index.clear()

    cdef void add_box(self, Seen seen) noexcept nogil:
        """Call `index.build` after the last."""
        self.boxes.push_back(seen)
        self.index.add(around(seen.x, seen.y, 0, 0))

    cdef void measure_crowding(self) noexcept nogil:
        """For a wide search. Where boxes crowd, as at the far end of an angled view, a hit is more often chance."""
        cdef Seen box, other
        cdef double neighbours
        if not self.room.empty():
            return
        for box in self.boxes:
            neighbours = -1
            for other in self.boxes:
                neighbours += exp(-(square(box.x - other.x) + square(box.y - other.y)) / (2 * square(CROWD_SD)))
            self.room.push_back(2 * M_PI * square(CROWD_SD) / (neighbours + 1e-9))

    cdef void clear_voters(self) noexcept nogil:
        self.voters.clear()
        self.pairs.clear()

    cdef void add_object(self, const Point* point, Noise noise, double chance) noexcept nogil:
        cdef Voter voter
        voter.point, voter.noise, voter.chance, voter.is_corner = point, noise, chance, False
        self.voters.push_back(voter)

    cdef void add_corner(self, const Point* point, Noise noise, Seen seen) noexcept nogil:
        """Corners come with their pairing. Add them all before the first object."""
        cdef Pair pair
        pair.voter, pair.seen, pair.odds = self.voters.size(), seen, CORNER_ODDS / (2 * M_PI)
        self.add_object(point, noise, 0.8)
        self.voters.back().is_corner = True
        self.pairs.push_back(pair)

    cdef void pair_up(self, const Camera* camera) noexcept nogil:
        cdef double area_per_box = 4 * self.half_width * self.half_height / max(self.boxes.size(), <size_t>1)
        cdef double covariance[3]
        cdef double area
        cdef Voter* voter
        cdef Pair pair
        cdef size_t i, corners = 0
        cdef int found
        while corners < self.voters.size() and self.voters[corners].is_corner:
            corners += 1
        self.pairs.resize(corners)
        for i in range(self.voters.size()):
            voter = &self.voters[i]
            project(voter.point, camera.x, &voter.view)
            spread(voter.view.by_camera, camera.P, CAMERA_STATES, covariance)
            voter.xx, voter.xy, voter.yy = covariance[0], covariance[1], covariance[2]
            if voter.is_corner:
                voter.first, voter.last = i, i + 1
                self.pairs[i].residual = compare(&voter.view, self.pairs[i].seen, voter.noise, 0)
                continue
            voter.first = voter.last = self.pairs.size()
            if not voter.view.in_front:
                continue
            self.index.search(around(voter.view.x, voter.view.y,
                                     voter.view.width + 2 * SEARCH_SD * sqrt(voter.xx + voter.view.xx),
                                     voter.view.height + 2 * SEARCH_SD * sqrt(voter.yy + voter.view.yy)))
            for found in self.index.found:
                pair.voter, pair.seen = i, self.boxes[found]
                pair.residual = compare(&voter.view, pair.seen, voter.noise, self.settings.hidden_part)
                area = area_per_box if self.room.empty() else min(area_per_box, self.room[found])
                pair.odds = size_odds(&voter.view, pair.seen, self.settings.size_sd) * area / (2 * M_PI)
                self.pairs.push_back(pair)
            voter.last = self.pairs.size()

    cdef double vote(self, const Camera* camera, double* shift) noexcept nogil:
        """Put the winning change of state in `shift`. Return its log odds against seeing none of the voters."""
        cdef double proposal[CAMERA_STATES]
        cdef double pull[CAMERA_STATES]
        cdef double best = -INFINITY, score, xx, xy, yy, det, distance, x, y
        cdef const Pair* pair
        cdef Voter* voter
        cdef size_t turn, count
        cdef int i
        cdef Proposal winner = Proposal(0, 0, 0), other
        self.pair_up(camera)
        self.proposals.clear()
        memset(shift, 0, CAMERA_STATES * sizeof(double))
        count = min(self.pairs.size(), MAX_PROPOSALS if self.pairs.size() > 1.3 * self.voters.size()
                    else ENOUGH_PROPOSALS)
        for turn in range(count):
            # Spread evenly when few are needed. Otherwise take whole voters, one of whose pairs is right.
            pair = &self.pairs[turn * self.pairs.size() // count if count <= ENOUGH_PROPOSALS else turn]
            voter = &self.voters[pair.voter]
            xx, yy = voter.view.xx + pair.residual.var_x, voter.view.yy + pair.residual.var_y
            det = (xx + VOTE_SLACK) * (yy + VOTE_SLACK) - square(voter.view.xy)
            xx, xy, yy = xx + voter.xx, voter.view.xy + voter.xy, yy + voter.yy
            x = (yy * pair.residual.x - xy * pair.residual.y) / (xx * yy - xy * xy)
            y = (xx * pair.residual.y - xy * pair.residual.x) / (xx * yy - xy * xy)
            distance = x * pair.residual.x + y * pair.residual.y
            for i in range(CAMERA_STATES):
                pull[i] = voter.view.by_camera[i] * x + voter.view.by_camera[CAMERA_STATES + i] * y
            for i in range(CAMERA_STATES):
                proposal[i] = dot(camera.P + i * CAMERA_STATES, pull, CAMERA_STATES)
            # The prior has heavy tails: a jolt is rare, but not as rare as a Gaussian says.
            score = self.support(proposal) - 4 * log1p(distance / 6) + 0.5 * min(0.0, log(det / (xx * yy - xy * xy)))
            voter = &self.voters[self.pairs[0].voter]
            self.proposals.push_back(Proposal(score, dot(voter.view.by_camera, proposal, CAMERA_STATES),
                                              dot(voter.view.by_camera + CAMERA_STATES, proposal, CAMERA_STATES)))
            if score > best:
                best, winner = score, self.proposals.back()
                for i in range(CAMERA_STATES):
                    shift[i] = proposal[i]
        # Evenly spaced plants fit as well one plant further on, and then no vote can tell the place.
        self.margin = best
        for other in self.proposals:
            if square(other.x - winner.x) + square(other.y - winner.y) > square(ANOTHER_PLACE):
                self.margin = min(self.margin, best - other.score)
        return best

    cdef double support(self, const double* shift) noexcept nogil:
        cdef double total = 0, move_x, move_y, slide_x, slide_y, doubt, best, xx, xy, yy, distance
        cdef Voter* voter
        cdef const Pair* pair
        cdef const double* J
        cdef size_t i
        cdef int j
        for i in range(self.voters.size()):
            voter = &self.voters[i]
            J = voter.view.by_camera
            move_x, move_y = dot(J, shift, CAMERA_STATES), dot(J + CAMERA_STATES, shift, CAMERA_STATES)
            if not voter.is_corner and (fabs(voter.view.x + move_x) > self.half_width
                                        or fabs(voter.view.y + move_y) > self.half_height):
                continue
            # The part of the move that is parallax is only as sure as the voter's depth.
            slide_x = dot(J + POSITION, shift + POSITION, 3)
            slide_y = dot(J + CAMERA_STATES + POSITION, shift + POSITION, 3)
            doubt = square(0.03) + (voter.point.P[NEARNESS * (LANDMARK_STATES + 1)]
                                    / (square(voter.point.x[NEARNESS]) + 1e-12))
            best = 0
            for j in range(voter.first, voter.last):
                pair = &self.pairs[j]
                xx = voter.view.xx + pair.residual.var_x + VOTE_SLACK + doubt * slide_x * slide_x
                yy = voter.view.yy + pair.residual.var_y + VOTE_SLACK + doubt * slide_y * slide_y
                xy = voter.view.xy + doubt * slide_x * slide_y
                distance = mahalanobis(pair.residual.x - move_x, pair.residual.y - move_y, xx, xy, yy)
                if distance < 2 * AGREE:
                    best = max(best, pair.odds * exp(-distance / 2) / sqrt(xx * yy - xy * xy))
            total += log(1 - voter.chance + voter.chance * best)
        return total

    cdef void refine(self, Camera* camera, double* shift) noexcept nogil:
        """An iterated Kalman update from the voted pose, on the pairings that agree with it.

        `shift` comes in as the voted change of state, and goes out as the change that was made.
        """
        cdef Camera prior = camera[0]
        cdef double pose[CAMERA_STATES]
        cdef double change[CAMERA_STATES]
        cdef double gain[CAMERA_STATES]
        cdef double slack, xx, xy, yy, distance, best, second, error, lean, discount, sway, repeats
        cdef Residual residual, chosen = Residual(0, 0, 0, 0)
        cdef Voter* voter
        cdef View* view
        cdef double* H
        cdef size_t v
        cdef Seen seen
        cdef int i, j, iteration, best_pair = 0
        for i in range(CAMERA_STATES):
            pose[i] = prior.x[i] + shift[i]
        # Corners look precise, but slide along the edges of whatever is in front. Boxes do not, so they lead.
        cdef double corner_discount = 1
        for v in range(self.voters.size()):
            corner_discount += CORNER_DISCOUNT * (not self.voters[v].is_corner)
        for iteration in range(2):
            camera[0] = prior
            self.agreed.clear()
            slack = VOTE_SLACK * (2 if iteration == 0 else 0.1)
            for i in range(CAMERA_STATES):
                change[i] = prior.x[i] - pose[i]
            for v in range(self.voters.size()):
                voter = &self.voters[v]
                if voter.first == voter.last:
                    continue
                view = &voter.view
                project(voter.point, pose, view)
                best = second = INFINITY
                for j in range(voter.first, voter.last):
                    residual = compare(view, self.pairs[j].seen, voter.noise,
                                       0 if voter.is_corner else self.settings.hidden_part)
                    distance = mahalanobis(residual.x, residual.y, view.xx + residual.var_x + slack, view.xy,
                                           view.yy + residual.var_y + slack)
                    second = min(second, max(best, distance))
                    if distance < best:
                        best, chosen, best_pair = distance, residual, j
                if best > AGREE or second < best + 3:
                    continue
                seen = self.pairs[best_pair].seen
                if not (seen.cut_x or seen.cut_y):
                    sway = voter.noise.sway * view.width * view.height
                    repeats = CORRELATION * (corner_discount if voter.is_corner else 1)
                    self.agreed.push_back(Agreed(
                        voter.point, seen, view.nearness, repeats * (chosen.var_x + sway),
                        repeats * (chosen.var_y + sway), voter.is_corner, False))
                discount = (1 + best / 4) * 0.8 / voter.chance
                if voter.is_corner:
                    discount *= corner_discount
                xx, xy, yy = view.xx + chosen.var_x, view.xy, view.yy + chosen.var_y
                lean = xy / xx  # take x's share out of y, which makes the two independent
                for i in range(CAMERA_STATES):
                    view.by_camera[CAMERA_STATES + i] -= lean * view.by_camera[i]
                for j in range(2):
                    H = view.by_camera + j * CAMERA_STATES
                    kalman_gain(camera.P, CAMERA_STATES, H, discount * (yy - lean * xy if j else xx), gain)
                    error = (chosen.y - lean * chosen.x if j else chosen.x) - dot(H, change, CAMERA_STATES)
                    for i in range(CAMERA_STATES):
                        change[i] += gain[i] * error
            for i in range(CAMERA_STATES):
                pose[i] += change[i]
        for i in range(CAMERA_STATES):
            camera.x[i], shift[i] = pose[i], pose[i] - prior.x[i]
