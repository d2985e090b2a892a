# Proportional odds. With a = 2 (upper threshold - H) and b = 2 (lower threshold - H), a row's
# probability is sigma(a) * sigma(-b) * (1 - e**(b - a)). The last factor depends on the rank alone.
#
# Takes from
#   base/constants: BLOCK
#   base/common: GRADIENT_PAIR, GradientPair, add_pair
#   base/numerics: clip, exp, fixed_point_scale, log, weighted
#   base/allreduce: Communicator
#   base/rows: Rows, Term
#   losses/base: Loss, StepSums
#   losses/threshold_step: add_width_terms, solve_tridiagonal

cdef extern from *:
    """
    #define NARROWEST_RANK 1e-7
    #define LARGEST_ROW_LOSS 64.0
    """
    const double NARROWEST_RANK
    const double LARGEST_ROW_LOSS  # a row's reported loss is capped, to fix the scale of the sum


cdef struct Chances:
    # For a block of rows: that of a rank above each row's own, and of one below it.
    double higher[BLOCK]
    double lower[BLOCK]
    double odds[BLOCK]  # of passing the nearer threshold


cdef void fill_chances(
    const double* potential, Py_ssize_t n, double lower, double upper, double width_odds,
    Chances* chances,
) noexcept nogil:
    """The odds of passing the two thresholds multiply to width_odds, so one exponential serves."""
    cdef double over, under, odds, inverse, near, far
    cdef Py_ssize_t i
    for i in range(n):
        over, under = potential[i] - upper, lower - potential[i]
        chances.odds[i] = exp(clip(2.0 * (over if over > under else under), -150.0, 150.0))
    for i in range(n):
        over, under, odds = potential[i] - upper, lower - potential[i], chances.odds[i]
        inverse = 1.0 / ((1.0 + odds) * (odds + width_odds))
        near, far = odds * (odds + width_odds) * inverse, width_odds * (1.0 + odds) * inverse
        chances.higher[i] = near if over > under else far
        chances.lower[i] = far if over > under else near


cdef inline GradientPair sum_chances(
    const double* chance, const double* weight, Py_ssize_t n, double scale
) noexcept nogil:
    """The sums of p and of p * (1 - p)."""
    cdef int64_t neg_gradient = 0, hessian = 0
    cdef Py_ssize_t i
    for i in range(n):
        neg_gradient += weighted(chance[i] * scale, weight, i)
        hessian += weighted(chance[i] * (1.0 - chance[i]) * scale, weight, i)
    return GradientPair(neg_gradient, hessian)


@cython.final
cdef class LogitLoss(Loss):
    """Minus the log likelihood. The thresholds take one Newton step after each term."""

    cdef GradientPair[:, ::1] sums  # by rank: at its upper threshold, then at its lower one
    cdef int64_t losses[2]
    cdef GradientPair total  # of the training rows
    cdef double[::1] odds_by_rank, diagonal, coupling, change

    def __init__(self, Rows rows, Communicator comm, bint reports_value):
        Loss.__init__(self, rows, comm, reports_value)
        self.sums = np.zeros((rows.n_ranks, 2), GRADIENT_PAIR)
        self.odds_by_rank = np.zeros(rows.n_ranks)
        self.diagonal = np.zeros(rows.n_ranks - 1)
        self.coupling = np.zeros(rows.n_ranks - 1)
        self.change = np.zeros(rows.n_ranks - 1)

    cdef double lower(self, Py_ssize_t rank) noexcept nogil:
        return self.thresholds[rank - 1] if rank > 0 else -INFINITY

    cdef double upper(self, Py_ssize_t rank) noexcept nogil:
        return self.thresholds[rank] if rank < self.rows.n_ranks - 1 else INFINITY

    cdef double width_odds(self, Py_ssize_t rank) noexcept nogil:
        return exp(-2.0 * clip(self.upper(rank) - self.lower(rank), NARROWEST_RANK, 150.0))

    cdef int start(self, bint has_thresholds) except -1 nogil:
        cdef double lower = 0, total = self.rows.subset_weight[0]
        cdef Py_ssize_t k
        if not has_thresholds:
            for k in range(self.rows.n_ranks - 1):
                lower += self.rows.segment_weight[k]
                self.thresholds[k] = 0.5 * log(lower / (total - lower))
        return self.measure()

    cdef int add(self, const Term* term, bint checkpoint) except -1 nogil:
        self.move_potentials(term)
        if not self.skips_refit:
            self.sum_derivatives()
            self.move_thresholds()
        return self.measure()

    cdef int sum_derivatives(self) except -1 nogil:
        cdef Chances chances
        cdef const double* weight
        cdef double scale
        cdef Py_ssize_t rank, first, stop, n
        for rank in range(self.rows.n_ranks):
            scale, stop = self.rank_scale(rank), self.rows.starts[rank + 1]
            self.sums[rank, 0] = self.sums[rank, 1] = GradientPair(0, 0)
            for first from self.rows.starts[rank] <= first < stop by BLOCK:
                n, weight = min(BLOCK, stop - first), self.rows.weights_from(first)
                self.fill(rank, first, n, &chances)
                add_pair(&self.sums[rank, 0], sum_chances(chances.higher, weight, n, scale))
                add_pair(&self.sums[rank, 1], sum_chances(chances.lower, weight, n, scale))
        return self.comm.allreduce_sum(&self.sums[0, 0], 4 * self.rows.n_ranks)

    cdef void fill(
        self, Py_ssize_t rank, Py_ssize_t first, Py_ssize_t n, Chances* chances
    ) noexcept nogil:
        fill_chances(
            &self.rows.potential[first], n, self.lower(rank), self.upper(rank),
            self.width_odds(rank), chances,
        )

    cdef double rank_scale(self, Py_ssize_t rank) noexcept nogil:
        return fixed_point_scale(self.rows.segment_weight[rank])

    cdef void move_thresholds(self) noexcept nogil:
        """One Newton step, shortened so that none moves far and no rank loses half its width."""
        cdef Py_ssize_t n = self.rows.n_ranks - 1, k
        cdef double share = 1.0, lost, under_scale, over_scale
        cdef GradientPair under, over
        for k in range(n):
            under, over = self.sums[k, 0], self.sums[k + 1, 1]
            under_scale, over_scale = self.rank_scale(k), self.rank_scale(k + 1)
            self.change[k] = 2 * (under.neg_gradient / under_scale - over.neg_gradient / over_scale)
            self.diagonal[k] = 4 * (under.hessian / under_scale + over.hessian / over_scale)
            self.diagonal[k] += 1e-9 * self.rows.subset_weight[0]
            self.odds_by_rank[k] = self.width_odds(k)
        add_width_terms(
            self.rows.segment_weight, self.odds_by_rank, 2.0, self.change, self.diagonal,
            self.coupling,
        )
        solve_tridiagonal(self.diagonal, self.coupling, self.change)
        for k in range(n):
            share = min(share, 0.5 / max(fabs(self.change[k]), 0.5))
            lost = self.change[k - 1] - self.change[k] if k > 0 else 0.0
            if lost > 0:
                share = min(share, 0.5 * (self.upper(k) - self.lower(k)) / lost)
        for k in range(n):
            self.thresholds[k] = max(self.thresholds[k] + share * self.change[k], self.lower(k))

    cdef int measure(self) except -1 nogil:
        """The loss of both subsets. The same sweep fills the gradients, which need the same odds."""
        cdef Py_ssize_t subset, rank, segment
        cdef double scale[2]
        cdef double widths[2]
        cdef Py_ssize_t n_subsets = self.rows.n_subsets if self.reports_value else 1
        self.total = GradientPair(0, 0)
        for subset in range(n_subsets):
            scale[subset] = fixed_point_scale(self.rows.subset_weight[subset] * LARGEST_ROW_LOSS)
            self.losses[subset] = 0
            widths[subset] = 0
            for rank in range(self.rows.n_ranks):
                segment = subset * self.rows.n_ranks + rank
                self.losses[subset] += self.sweep(segment, rank, scale[subset])
                widths[subset] -= self.rows.segment_weight[segment] * log(1 - self.width_odds(rank))
        self.comm.allreduce_sum(self.losses, n_subsets * self.reports_value)
        for subset in range(n_subsets):
            self.value[subset] = (
                self.losses[subset] / scale[subset] + widths[subset]
            ) / self.rows.subset_weight[subset]
        return 0

    cdef int64_t sweep(self, Py_ssize_t segment, Py_ssize_t rank, double scale) noexcept nogil:
        cdef double width_odds = self.width_odds(rank), gradient_scale = self.rows.weight_sum_scale
        cdef double higher, lower, odds
        cdef Chances chances
        cdef const double* weight
        cdef int64_t* neg_gradient
        cdef int64_t* hessian
        cdef int64_t total = 0, sum_neg_gradient = 0, sum_hessian = 0
        cdef Py_ssize_t stop = self.rows.starts[segment + 1], first, n, i
        for first from self.rows.starts[segment] <= first < stop by BLOCK:
            n, weight = min(BLOCK, stop - first), self.rows.weights_from(first)
            self.fill(rank, first, n, &chances)
            if self.reports_value:
                for i in range(n):
                    odds = chances.odds[i]
                    chances.odds[i] = log((1.0 + odds) * (1.0 + width_odds / odds))
                for i in range(n):
                    total += weighted(clip(chances.odds[i], 0, LARGEST_ROW_LOSS) * scale, weight, i)
            if segment != rank:
                continue
            neg_gradient, hessian = &self.rows.neg_gradient[first], &self.rows.hessian[first]
            for i in range(n):  # half the true gradient and hessian, which keeps their sums in range
                higher, lower = chances.higher[i], chances.lower[i]
                neg_gradient[i] = weighted((lower - higher) * gradient_scale, weight, i)
                hessian[i] = weighted(
                    2 * (higher * (1 - higher) + lower * (1 - lower)) * gradient_scale, weight, i
                )
                sum_neg_gradient += neg_gradient[i]
                sum_hessian += hessian[i]
        add_pair(&self.total, GradientPair(sum_neg_gradient, sum_hessian))
        return total

    cdef void compute_gradients(self) noexcept nogil:
        self.rows.total = self.total

    cdef double step(self, StepSums sums) noexcept nogil:
        return clip(sums.edge / <double>max(sums.square, 1), -1.0, 1.0)
