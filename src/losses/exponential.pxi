# The losses of ORBoost-All, ORBoost-LR and RankBoost. Each is a sum over rows of
#     e**-H * below[rank] + e**H * above[rank],
# and they differ only in those two factors. Rows keep e**H and e**-H, which a term multiplies, so
# a stump or a tree costs one exponential a leaf. Checkpoints renew them before errors build up.
#
# Takes from
#   base/constants: BLOCK, MAXIMUM, MAX_LEAVES, SUM_EXPONENT
#   base/common: GradientPair
#   base/numerics: LN2, clip, exp, exponent_of, fixed_point_scale, less_doublings, log, to_fixed,
#     weighted
#   base/wide: WIDE, Wide, narrow, wide, wide_add, wide_less, wide_log, wide_over, wide_sqrt,
#     wide_times
#   base/allreduce: Communicator
#   base/rows: Rows, Term
#   losses/base: LARGEST_STEP, Loss, StepSums

cdef int64_t PRECISE_SUM = 1LL << 40  # a smaller fixed-point sum is taken again, at a finer scale


cdef struct Factors:
    double rise, fall


cdef inline Factors factors_of(double step) noexcept nogil:
    cdef double rise = exp(step)
    return Factors(rise, 1.0 / rise)


cdef inline int64_t fixed_sum(
    const double* values, const double* weight, Py_ssize_t n, double scale
) noexcept nogil:
    cdef int64_t total = 0
    cdef Py_ssize_t i
    for i in range(n):
        total += weighted(values[i] * scale, weight, i)
    return total


cdef class ExponentialLoss(Loss):
    """Keeps the sums of e**H and e**-H by segment, from which a subclass takes its factors."""

    # The second index of each table is 0 for e**H and 1 for e**-H.
    cdef double[::1] rising, falling  # e**H and e**-H, over 2**shift of the row's segment
    cdef int64_t[:, ::1] shift, sums
    cdef double[:, ::1] bound, scale  # at least the next weighted sum; its fixed-point scale
    cdef Wide[:, ::1] mass            # the weighted sums themselves
    cdef Wide[::1] below, above
    cdef Wide total_hessian
    cdef Factors by_leaf[MAX_LEAVES]

    def __init__(self, Rows rows, Communicator comm, bint reports_value):
        Loss.__init__(self, rows, comm, reports_value)
        self.measures_drift = True
        shape = (2 * rows.n_ranks, 2)
        self.rising = np.zeros(rows.n + 1)
        self.falling = np.zeros(rows.n + 1)
        self.shift = np.zeros(shape, np.int64)
        self.sums = np.zeros(shape, np.int64)
        self.bound = np.zeros(shape)
        self.scale = np.zeros(shape)
        self.mass = np.zeros(shape, WIDE)
        self.below = np.zeros(rows.n_ranks, WIDE)
        self.above = np.zeros(rows.n_ranks, WIDE)

    cdef void refit(self) noexcept nogil:
        """Set the thresholds, `below`, `above`, `total_hessian` and `value` from `mass`."""

    cdef int start(self, bint has_thresholds) except -1 nogil:
        cdef Py_ssize_t n_segments = self.rows.n_ranks * self.rows.n_subsets, segment, i
        cdef double lowest, highest, up, down
        cdef const double* potential = &self.rows.potential[0]
        cdef double* rising = &self.rising[0]
        cdef double* falling = &self.falling[0]
        for segment in range(n_segments):
            lowest, highest = 1e14, -1e14
            for i in range(self.rows.starts[segment], self.rows.starts[segment + 1]):
                lowest = min(lowest, potential[i])
                highest = max(highest, potential[i])
            self.shift[segment, 0] = to_fixed(highest / LN2) + 1
            self.shift[segment, 1] = to_fixed(-lowest / LN2) + 1
        self.comm.allreduce(&self.shift[0, 0], 2 * n_segments, MAXIMUM)
        for segment in range(n_segments):
            up, down = self.shift[segment, 0], self.shift[segment, 1]
            # The floor leaves room for the steps up to the next checkpoint.
            for i in range(self.rows.starts[segment], self.rows.starts[segment + 1]):
                rising[i] = exp(clip(less_doublings(potential[i], up), -400.0, 0.0))
                falling[i] = exp(clip(less_doublings(-potential[i], down), -400.0, 0.0))
            self.bound[segment, 0] = self.bound[segment, 1] = self.rows.segment_weight[segment]
        self.sweep(NULL)
        return self.settle()

    cdef int add(self, const Term* term, bint checkpoint) except -1 nogil:
        if checkpoint:
            self.move_potentials(term)
            return self.start(True)
        cdef Py_ssize_t leaf
        for leaf in range(term.n_leaves):
            self.by_leaf[leaf] = factors_of(term.by_leaf[leaf])
        self.sweep(term)
        return self.settle()

    cdef void sweep(self, const Term* term) noexcept nogil:
        """Apply the term, if any, and add up this worker's rows."""
        cdef double growth = 1.0 if term == NULL else exp(term.magnitude)
        cdef Py_ssize_t segment, side, first, n
        cdef const double* weight
        for segment in range(self.rows.n_ranks * self.rows.n_subsets):
            for side in range(2):
                self.sums[segment, side] = 0
                self.scale[segment, side] = fixed_point_scale(
                    max(self.bound[segment, side] * growth, 1e-250)
                )
            first = self.rows.starts[segment]
            while first < self.rows.starts[segment + 1]:
                n = min(BLOCK * 2, self.rows.starts[segment + 1] - first)
                if term != NULL:
                    self.move(term, first, first + n)
                weight = self.rows.weights_from(first)
                self.sums[segment, 0] += fixed_sum(
                    &self.rising[first], weight, n, self.scale[segment, 0]
                )
                self.sums[segment, 1] += fixed_sum(
                    &self.falling[first], weight, n, self.scale[segment, 1]
                )
                first += n

    @cython.final
    cdef void move(self, const Term* term, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef double* potential = &self.rows.potential[0]
        cdef double* rising = &self.rising[0]
        cdef double* falling = &self.falling[0]
        cdef const uint16_t* leaf = term.leaf
        cdef const double* values = term.by_row if leaf == NULL else term.by_leaf
        cdef Factors factors, left = self.by_leaf[0], right = self.by_leaf[1]
        cdef double left_value, right_value
        cdef Py_ssize_t i
        if leaf == NULL:
            for i in range(start, stop):
                factors = factors_of(values[i])
                potential[i] += values[i]
                rising[i] *= factors.rise
                falling[i] *= factors.fall
        elif term.n_leaves == 2:  # a choice vectorises, and a look-up does not
            left_value, right_value = values[0], values[1]
            for i in range(start, stop):
                potential[i] += right_value if leaf[i] else left_value
                rising[i] *= right.rise if leaf[i] else left.rise
                falling[i] *= right.fall if leaf[i] else left.fall
        else:
            for i in range(start, stop):
                potential[i] += values[leaf[i]]
                rising[i] *= self.by_leaf[leaf[i]].rise
                falling[i] *= self.by_leaf[leaf[i]].fall

    cdef int settle(self) except -1 nogil:
        """Add up the workers' sums, sweeping again at a finer scale until each is precise."""
        cdef Py_ssize_t n_segments = self.rows.n_ranks * self.rows.n_subsets, segment, side, _
        cdef double weight, total
        cdef bint precise
        for _ in range(40):
            self.comm.allreduce_sum(&self.sums[0, 0], 2 * n_segments)
            precise = True
            for segment in range(n_segments):
                weight = self.rows.segment_weight[segment]
                for side in range(2):
                    total = self.sums[segment, side]
                    precise &= weight == 0 or total >= PRECISE_SUM
                    self.bound[segment, side] = (total + weight + 1e6) / self.scale[segment, side]
                    self.mass[segment, side] = wide(
                        total, self.shift[segment, side] - exponent_of(self.scale[segment, side])
                    )
            if precise:
                break
            self.sweep(NULL)
        self.refit()
        return 0

    cdef Wide subset_total(self, Py_ssize_t subset) noexcept nogil:
        cdef Wide total = wide(0, 0)
        cdef Py_ssize_t rank, first = subset * self.rows.n_ranks
        for rank in range(self.rows.n_ranks):
            total = wide_add(total, wide_add(
                wide_times(self.mass[first + rank, 1], self.below[rank]),
                wide_times(self.mass[first + rank, 0], self.above[rank]),
            ))
        return total

    cdef double gradient_factor(self, Wide factor, int64_t shift) noexcept nogil:
        factor.exponent += shift + SUM_EXPONENT - self.total_hessian.exponent
        return narrow(factor)

    cdef void compute_gradients(self) noexcept nogil:
        cdef const double* rising = &self.rising[0]
        cdef const double* falling = &self.falling[0]
        cdef const double* weight = self.rows.weight
        cdef int64_t* neg_gradient = &self.rows.neg_gradient[0]
        cdef int64_t* hessian = &self.rows.hessian[0]
        cdef double below, above
        cdef int64_t up, down, change, total_up = 0, total_down = 0, drift = 0
        cdef bint keeps_hessians = self.rows.keeps_hessians
        cdef Py_ssize_t rank, i
        for rank in range(self.rows.n_ranks):
            below = self.gradient_factor(self.below[rank], self.shift[rank, 1])
            above = self.gradient_factor(self.above[rank], self.shift[rank, 0])
            for i in range(self.rows.starts[rank], self.rows.starts[rank + 1]):
                up = weighted(falling[i] * below, weight, i)
                down = weighted(rising[i] * above, weight, i)
                change = up - down - neg_gradient[i]
                drift += max(change, -change)
                neg_gradient[i] = up - down
                if keeps_hessians:
                    hessian[i] = up + down
                total_up += up
                total_down += down
        self.rows.total = GradientPair(total_up - total_down, total_up + total_down)
        self.rows.drift = drift


cdef inline double half_log_odds(int64_t total, int64_t edge) noexcept nogil:
    cdef double agree = max(total + edge, 1), disagree = max(total - edge, 1)
    return clip(0.5 * log(agree / disagree), -LARGEST_STEP, LARGEST_STEP)


cdef class MarginLoss(ExponentialLoss):
    """ORBoost's two losses: e**(2 * threshold) is P / Q."""

    cdef Wide[::1] p, q, exp_threshold  # exp_threshold is e**threshold
    cdef Py_ssize_t[::1] pool_end

    def __init__(self, Rows rows, Communicator comm, bint reports_value):
        ExponentialLoss.__init__(self, rows, comm, reports_value)
        self.p = np.zeros(rows.n_ranks, WIDE)
        self.q = np.zeros(rows.n_ranks, WIDE)
        self.exp_threshold = np.zeros(rows.n_ranks, WIDE)
        self.pool_end = np.zeros(rows.n_ranks, np.intp)

    cdef void solve(self, bint all_margins) noexcept nogil:
        cdef Py_ssize_t last = self.rows.n_ranks - 1, k, subset
        for k in range(last):
            self.p[k], self.q[k] = self.mass[k, 0], self.mass[k + 1, 1]
        if all_margins:
            for k in range(1, last):
                self.p[k] = wide_add(self.p[k], self.p[k - 1])
                self.q[last - 1 - k] = wide_add(self.q[last - 1 - k], self.q[last - k])
        self.pool_violators()
        self.below[0] = self.above[last] = wide(0, 0)
        for k in range(last):
            self.below[k + 1] = self.exp_threshold[k]
            self.above[k] = wide_over(Wide(1.0, 0), self.exp_threshold[k])
        if all_margins:
            for k in range(1, last):
                self.below[k + 1] = wide_add(self.below[k + 1], self.below[k])
                self.above[last - 1 - k] = wide_add(self.above[last - 1 - k], self.above[last - k])
        self.total_hessian = self.subset_total(0)
        self.value[0] = narrow(self.total_hessian) / self.rows.subset_weight[0]
        for subset in range(1, self.rows.n_subsets):
            self.value[subset] = narrow(self.subset_total(subset)) / self.rows.subset_weight[subset]

    cdef void pool_violators(self) noexcept nogil:
        """Neighbours that come out of order add their P and their Q, and share a threshold."""
        cdef Py_ssize_t n = self.rows.n_ranks - 1, top = -1, k
        for k in range(n):
            top += 1
            self.p[top], self.q[top] = self.p[k], self.q[k]
            self.exp_threshold[top] = wide_over(self.p[top], self.q[top])
            while top > 0 and wide_less(self.exp_threshold[top], self.exp_threshold[top - 1]):
                top -= 1
                self.p[top] = wide_add(self.p[top], self.p[top + 1])
                self.q[top] = wide_add(self.q[top], self.q[top + 1])
                self.exp_threshold[top] = wide_over(self.p[top], self.q[top])
            self.pool_end[top] = k
        for k in range(n - 1, -1, -1):
            if top > 0 and k <= self.pool_end[top - 1]:
                top -= 1
            self.exp_threshold[k] = wide_sqrt(self.exp_threshold[top])
        for k in range(n):
            self.thresholds[k] = wide_log(self.exp_threshold[k])
        for k in range(1, n):  # the logarithm's last bit could undo a tie
            self.thresholds[k] = max(self.thresholds[k], self.thresholds[k - 1])

    cdef double step(self, StepSums sums) noexcept nogil:
        return half_log_odds(sums.absolute, sums.edge)


cdef class AllLoss(MarginLoss):
    """ORBoost-All: a row has a margin at every threshold."""

    cdef void refit(self) noexcept nogil:
        self.solve(True)


cdef class LeftRightLoss(MarginLoss):
    """ORBoost-LR: a row has a margin at the threshold on each side of its rank."""

    cdef void refit(self) noexcept nogil:
        self.solve(False)


cdef class PairwiseLoss(ExponentialLoss):
    """RankBoost's loss, as a mean over the pairs of rows with different ranks."""

    def __init__(self, Rows rows, Communicator comm, bint reports_value):
        ExponentialLoss.__init__(self, rows, comm, reports_value)
        self.newton_share = 0.5  # both rows of a pair move

    cdef void refit(self) noexcept nogil:
        cdef Py_ssize_t last = self.rows.n_ranks - 1, subset, first, k
        cdef double pairs, lower
        for subset in range(self.rows.n_subsets - 1, -1, -1):  # the training factors must come last
            first = subset * self.rows.n_ranks
            self.below[0] = self.above[last] = wide(0, 0)
            pairs = lower = 0
            for k in range(last):
                self.below[k + 1] = wide_add(self.below[k], self.mass[first + k, 0])
                self.above[last - 1 - k] = wide_add(
                    self.above[last - k], self.mass[first + last - k, 1]
                )
                lower += self.rows.segment_weight[first + k]
                pairs += lower * self.rows.segment_weight[first + k + 1]
            self.total_hessian = self.subset_total(subset)
            self.value[subset] = narrow(self.total_hessian) / (2 * pairs) if pairs > 0 else 0.0

    cdef double step(self, StepSums sums) noexcept nogil:
        return 0.5 * half_log_odds(sums.hessian, sums.edge)
