# Proportional odds. With a = 2 (upper threshold - H) and b = 2 (lower threshold - H), a row's
# probability is sigma(a) * sigma(-b) * (1 - e**(b - a)). The last factor depends on the rank alone.

cdef extern from *:
    """
    #define NARROWEST_RANK 1e-7
    #define LARGEST_ROW_LOSS 64.0
    """
    const double NARROWEST_RANK
    const double LARGEST_ROW_LOSS  # a row's reported loss is capped, to fix the scale of the sum


cdef inline double odds_against(double margin) noexcept nogil:
    return exp(clip(-2.0 * margin, -300.0, 300.0))


cdef inline void solve_tridiagonal(
    double[::1] diagonal, const double[::1] coupling, double[::1] target
) noexcept nogil:
    """Overwrites target with the solution. coupling[k] joins unknowns k - 1 and k."""
    cdef Py_ssize_t n = target.shape[0], k
    cdef double ratio
    for k in range(1, n):
        ratio = coupling[k] / diagonal[k - 1]
        diagonal[k] = max(diagonal[k] - ratio * coupling[k], 1e-12)
        target[k] -= ratio * target[k - 1]
    target[n - 1] /= diagonal[n - 1]
    for k in range(n - 2, -1, -1):
        target[k] = (target[k] - coupling[k + 1] * target[k + 1]) / diagonal[k]


@cython.final
cdef class LogitLoss(Loss):
    cdef int64_t[:, ::1] sums
    cdef int64_t losses[2]
    cdef double[::1] diagonal, coupling, change

    def __init__(self, Rows rows, Team team):
        Loss.__init__(self, rows, team)
        self.sums = np.zeros((rows.n_ranks, 4), np.int64)
        self.diagonal = np.zeros(rows.n_ranks - 1)
        self.coupling = np.zeros(rows.n_ranks - 1)
        self.change = np.zeros(rows.n_ranks - 1)

    cdef double lower(self, Py_ssize_t rank) noexcept nogil:
        return self.thresholds[rank - 1] if rank > 0 else -INFINITY

    cdef double upper(self, Py_ssize_t rank) noexcept nogil:
        return self.thresholds[rank] if rank < self.rows.n_ranks - 1 else INFINITY

    cdef double width_odds(self, Py_ssize_t rank) noexcept nogil:
        return odds_against(max(self.upper(rank) - self.lower(rank), NARROWEST_RANK))

    cdef int start(self, bint has_thresholds) except -1 nogil:
        cdef double lower = 0, total = self.rows.part_weight[0]
        cdef Py_ssize_t k
        if not has_thresholds:
            for k in range(self.rows.n_ranks - 1):
                lower += self.rows.segment_weight[k]
                self.thresholds[k] = 0.5 * log(lower / (total - lower))
        return self.measure()

    cdef int add(self, const Term* term, bint checkpoint) except -1 nogil:
        self.move_potentials(term)
        self.sum_derivatives()
        self.move_thresholds()
        return self.measure()

    cdef int sum_derivatives(self) except -1 nogil:
        cdef const double* potential = &self.rows.potential[0]
        cdef const double* weight = self.rows.weight
        cdef double scale, lower, upper, too_high, too_low
        cdef int64_t upper_pull, lower_pull, upper_curve, lower_curve
        cdef Py_ssize_t rank, i
        for rank in range(self.rows.n_ranks):
            scale = self.rank_scale(rank)
            lower, upper = self.lower(rank), self.upper(rank)
            upper_pull = lower_pull = upper_curve = lower_curve = 0
            for i in range(self.rows.starts[rank], self.rows.starts[rank + 1]):
                too_high = 1.0 / (1.0 + odds_against(potential[i] - upper))
                too_low = 1.0 / (1.0 + odds_against(lower - potential[i]))
                upper_pull += weighted(too_high * scale, weight, i)
                lower_pull += weighted(too_low * scale, weight, i)
                upper_curve += weighted(too_high * (1.0 - too_high) * scale, weight, i)
                lower_curve += weighted(too_low * (1.0 - too_low) * scale, weight, i)
            self.sums[rank, 0], self.sums[rank, 1] = upper_pull, upper_curve
            self.sums[rank, 2], self.sums[rank, 3] = lower_pull, lower_curve
        return self.team.add_up(&self.sums[0, 0], 4 * self.rows.n_ranks)

    cdef double rank_scale(self, Py_ssize_t rank) noexcept nogil:
        return power_of_two(49 - exponent_of(self.rows.segment_weight[rank]))

    cdef void move_thresholds(self) noexcept nogil:
        """One Newton step, shortened so that none moves far and no rank loses half its width."""
        cdef Py_ssize_t n = self.rows.n_ranks - 1, k
        cdef double odds, push, stiffness, share = 1.0, lost
        for k in range(n):
            self.change[k] = 2 * (
                self.sums[k, 0] / self.rank_scale(k) - self.sums[k + 1, 2] / self.rank_scale(k + 1)
            )
            self.diagonal[k] = 1e-9 * self.rows.part_weight[0] + 4 * (
                self.sums[k, 1] / self.rank_scale(k) + self.sums[k + 1, 3] / self.rank_scale(k + 1)
            )
        for k in range(1, n):
            odds = self.width_odds(k)
            push = 2 * self.rows.segment_weight[k] * odds / (1 - odds)
            stiffness = 2 * push / (1 - odds)
            self.change[k] += push
            self.change[k - 1] -= push
            self.diagonal[k] += stiffness
            self.diagonal[k - 1] += stiffness
            self.coupling[k] = -stiffness
        solve_tridiagonal(self.diagonal, self.coupling, self.change)
        for k in range(n):
            share = min(share, 0.5 / max(fabs(self.change[k]), 0.5))
            lost = self.change[k - 1] - self.change[k] if k > 0 else 0.0
            if lost > 0:
                share = min(share, 0.5 * (self.upper(k) - self.lower(k)) / lost)
        for k in range(n):
            self.thresholds[k] = max(self.thresholds[k] + share * self.change[k], self.lower(k))

    cdef int measure(self) except -1 nogil:
        """The loss of both parts. The same sweep fills the pulls, which need the same odds."""
        cdef Py_ssize_t part, rank, segment
        cdef double scale[2]
        cdef double widths[2]
        for part in range(self.rows.n_parts):
            scale[part] = power_of_two(
                49 - exponent_of(self.rows.part_weight[part] * LARGEST_ROW_LOSS)
            )
            self.losses[part] = 0
            widths[part] = 0
            for rank in range(self.rows.n_ranks):
                segment = part * self.rows.n_ranks + rank
                self.losses[part] += self.sweep(segment, rank, scale[part])
                widths[part] -= self.rows.segment_weight[segment] * log(1 - self.width_odds(rank))
        self.team.add_up(self.losses, self.rows.n_parts)
        for part in range(self.rows.n_parts):
            self.value[part] = (
                (self.losses[part] / scale[part] + widths[part]) / self.rows.part_weight[part]
            )
        return 0

    cdef int64_t sweep(self, Py_ssize_t segment, Py_ssize_t rank, double scale) noexcept nogil:
        cdef double lower = self.lower(rank), upper = self.upper(rank)
        cdef double pull_scale = 0.5 * self.rows.weight_scale(), high, low
        cdef double high_odds[BLOCK]
        cdef double low_odds[BLOCK]
        cdef const double* potential
        cdef const double* weight
        cdef int64_t* pull
        cdef int64_t* curve
        cdef int64_t total = 0
        cdef Py_ssize_t first = self.rows.starts[segment], n, i
        while first < self.rows.starts[segment + 1]:
            n = min(BLOCK, self.rows.starts[segment + 1] - first)
            potential, weight = &self.rows.potential[first], self.rows.weights_from(first)
            for i in range(n):
                high_odds[i] = odds_against(upper - potential[i])
                low_odds[i] = odds_against(potential[i] - lower)
            for i in range(n):
                high = log((1.0 + high_odds[i]) * (1.0 + low_odds[i]))
                total += weighted(clip(high, 0.0, LARGEST_ROW_LOSS) * scale, weight, i)
            if segment == rank:
                pull, curve = &self.rows.pull[first], &self.rows.curve[first]
                for i in range(n):
                    high, low = 1.0 / (1.0 + high_odds[i]), 1.0 / (1.0 + low_odds[i])
                    pull[i] = weighted(2 * (high - low) * pull_scale, weight, i)
                    curve[i] = weighted(
                        4 * (high * (1 - high) + low * (1 - low)) * pull_scale, weight, i
                    )
            first += n
        return total

    cdef double step(self, Agreement sums) noexcept nogil:
        return clip(sums.edge / <double>max(sums.square, 1), -1.0, 1.0)


LOSSES.update(logit=LogitLoss)
