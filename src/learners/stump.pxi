# The published stump: +-1 on either side of the cut with the largest edge. The exact search is the
# binned one with a bin for each distinct value: columns are sorted once, and ties are never cut.
#
# Takes from
#   base/constants: BY_CATEGORY, MISSING_BIN, MISSING_LEFT, MISSING_RIGHT
#   base/common: GradientPair, bin_code
#   base/rows: Term
#   losses/base: Loss, StepSums
#   learners/columns: BinnedColumns
#   learners/base: Config
#   learners/split: Split, SplitLearner, descend, no_split, put_in_mask
#   learners/edge_bounds: BOUNDED_FEATURES, BOUNDED_ROWS, EdgeBounds, UNBOUNDED

cdef enum:
    GROUP_BINS = 8192  # a worker that works alone fills this many, and scans them while they are hot
    ROW_CHUNK = 16384  # rows whose gradients fit the second-level cache


cdef void fill_four(
    const bin_code** columns, int64_t** histograms, const int64_t* neg_gradient, Py_ssize_t n
) noexcept nogil:
    """Four columns share each load of a gradient. Each needs a spare bin after its n."""
    cdef const bin_code* a = columns[0]
    cdef const bin_code* b = columns[1]
    cdef const bin_code* c = columns[2]
    cdef const bin_code* d = columns[3]
    cdef int64_t* by_a = histograms[0]
    cdef int64_t* by_b = histograms[1]
    cdef int64_t* by_c = histograms[2]
    cdef int64_t* by_d = histograms[3]
    cdef size_t at_a = a[0], at_b = b[0], at_c = c[0], at_d = d[0]
    cdef int64_t value
    cdef Py_ssize_t i
    for i in range(n):  # bins are read a row ahead, so that no store waits for its address
        value = neg_gradient[i]
        by_a[at_a] += value
        by_b[at_b] += value
        by_c[at_c] += value
        by_d[at_d] += value
        at_a, at_b, at_c, at_d = a[i + 1], b[i + 1], c[i + 1], d[i + 1]


cdef void fill_two_values(
    const bin_code* bins, int64_t* histogram, const int64_t* neg_gradient, Py_ssize_t n
) noexcept nogil:
    """In registers: in memory, nearly every addition would wait for the one before."""
    cdef int64_t total = 0, low = 0, high = 0
    cdef Py_ssize_t i
    for i in range(n):
        total += neg_gradient[i]
        low += neg_gradient[i] & -(<int64_t>bins[i] & 1)
        high += neg_gradient[i] & -<int64_t>(<uint64_t>bins[i] >> 1)
    histogram[MISSING_BIN] += total - low - high
    histogram[1] += low
    histogram[2] += high


cdef void fill_histograms(
    const bin_code* bins, Py_ssize_t stride, const int32_t* features, Py_ssize_t n_features,
    const Py_ssize_t* n_bins, const int64_t* neg_gradient, Py_ssize_t n, int64_t* histogram,
) noexcept nogil:
    """Add n rows to the features' histograms, which follow one another."""
    cdef const bin_code* columns[4]
    cdef int64_t* histograms[4]
    cdef const bin_code* column
    cdef Py_ssize_t waiting = 0, i, j
    for j in range(n_features):
        columns[waiting], histograms[waiting] = bins + features[j] * stride, histogram
        if n_bins[features[j]] == 3:
            fill_two_values(columns[waiting], histogram, neg_gradient, n)
        else:
            waiting += 1
        histogram += n_bins[features[j]]
        if waiting == 4:
            fill_four(columns, histograms, neg_gradient, n)
            waiting = 0
    for j in range(waiting):
        column, histogram = columns[j], histograms[j]
        for i in range(n):
            histogram[column[i]] += neg_gradient[i]


@cython.final
cdef class StumpLearner(SplitLearner):
    """Scans histograms of the negative gradient alone for the largest absolute edge."""

    cdef BinnedColumns columns
    cdef int64_t[::1] histograms
    cdef GradientPair total
    cdef Split best
    cdef int64_t best_edge, best_abs_edge
    cdef EdgeBounds bounds  # None for small data, or if rows or features are sampled
    cdef int32_t[::1] chosen

    def __init__(self, Loss loss, BinnedColumns columns, Config config):
        SplitLearner.__init__(self, loss, columns, config)
        self.rows.keeps_hessians = config.subsample < 1
        self.columns = columns
        room = np.sum(self.n_bins)
        if self.comm.alone:
            room = min(room, GROUP_BINS + 4 * np.max(self.n_bins))
        self.histograms = np.zeros(room + 2, np.int64)
        self.chosen = np.zeros(self.n_active + 1, np.int32)
        if (
            config.subsample >= 1 and self.n_active == len(self.usable) >= BOUNDED_FEATURES
            and self.rows.subset_weight[0] >= BOUNDED_ROWS
        ):
            self.bounds = EdgeBounds(self.rows, self.comm, len(self.n_bins))

    cdef int grow(self, Term* term) except -1 nogil:
        self.search()
        memset(&self.leaf[0], 0, self.rows.n * sizeof(uint16_t))
        if self.best.feature < 0:
            self.leaf_values[0] = 0
            self.sum_leaf_weights(1)
            return self.finish(&self.best, 0, term)
        cdef Py_ssize_t feature = self.best.feature
        if self.columns.is_wide:
            descend(&self.best, &self.columns.wide_bins[feature, 0], &self.leaf[0], self.rows.n)
        else:
            descend(&self.best, &self.columns.narrow_bins[feature, 0], &self.leaf[0], self.rows.n)
        cdef int64_t hessian = self.total.hessian
        self.leaf_values[1] = self.loss.step(StepSums(self.best_edge, hessian, 0, hessian, hessian))
        self.leaf_values[0] = -self.leaf_values[1]
        self.sum_leaf_weights(2)
        return self.finish(&self.best, 1, term)

    cdef int search(self) except -1 nogil:
        """First the features that could come near the last round's edge, then any that could win."""
        cdef int64_t likely = self.best_abs_edge - self.best_abs_edge // 8
        cdef Py_ssize_t n
        self.best, self.best_edge, self.best_abs_edge = no_split(), 0, 0
        if self.bounds is None:
            return self.search_among(&self.active[0], self.n_active, False)
        self.bounds.measure_drift()
        n = self.choose(likely, 2 * UNBOUNDED)
        if n == 0 or 2 * n > self.n_active:
            self.bounds.begin_reference()
            return self.search_among(&self.active[0], self.n_active, True)
        self.search_among(&self.chosen[0], n, False)
        return self.search_among(&self.chosen[0], self.choose(self.best_abs_edge, likely), False)

    cdef Py_ssize_t choose(self, int64_t low, int64_t high) noexcept nogil:
        """List the features whose bound is from `low` up to, but not at, `high`."""
        cdef Py_ssize_t n = 0, j
        for j in range(self.n_active):
            self.chosen[n] = self.active[j]
            n += low <= self.bounds.of(self.active[j]) < high
        return n

    cdef int search_among(
        self, const int32_t* features, Py_ssize_t n, bint is_reference
    ) except -1 nogil:
        cdef Py_ssize_t start = 0, stop, size, j, feature
        cdef GradientPair own = self.rows.total
        cdef int64_t* histogram
        while start < n:
            stop, size = start, 2
            while stop < n and (size < GROUP_BINS or (stop - start) % 4 or not self.comm.alone):
                size += self.n_bins[features[stop]]
                stop += 1
            histogram = &self.histograms[0]
            memset(histogram, 0, size * sizeof(int64_t))
            # The totals travel with the bins.
            histogram[0], histogram[1] = own.neg_gradient, own.hessian
            self.fill(features + start, stop - start, histogram + 2)
            self.comm.allreduce_sum(histogram, size)
            self.total = GradientPair(histogram[0], histogram[1])
            histogram += 2
            for j in range(start, stop):
                feature = features[j]
                self.scan(feature, histogram)
                if is_reference:
                    self.bounds.note(
                        feature, histogram, self.n_bins[feature], self.categorical[feature]
                    )
                histogram += self.n_bins[feature]
            start = stop
        return 0

    cdef void scan(self, Py_ssize_t feature, const int64_t* histogram) noexcept nogil:
        self.best_abs_edge -= feature < self.best.feature  # it wins a tie, though it comes late
        if self.categorical[feature]:
            self.scan_categories(feature, histogram)
        else:
            self.scan_cuts(feature, histogram)
        self.best_abs_edge = max(self.best_edge, -self.best_edge)

    cdef int fill(
        self, const int32_t* features, Py_ssize_t n_features, int64_t* histogram
    ) except -1 nogil:
        cdef const int64_t* neg_gradient = &self.rows.neg_gradient[0]
        cdef Py_ssize_t first, n
        for first from 0 <= first < self.rows.n_train by ROW_CHUNK:
            n = min(ROW_CHUNK, self.rows.n_train - first)
            if self.columns.is_wide:
                fill_histograms(
                    &self.columns.wide_bins[0, first], self.columns.wide_bins.shape[1],
                    features, n_features, &self.n_bins[0], neg_gradient + first, n, histogram,
                )
            else:
                fill_histograms(
                    &self.columns.narrow_bins[0, first], self.columns.narrow_bins.shape[1],
                    features, n_features, &self.n_bins[0], neg_gradient + first, n, histogram,
                )
            if first > 0:
                self.comm.poll()
        return 0

    cdef bint offer(self, Py_ssize_t feature, int rule, Py_ssize_t bin, int64_t left) noexcept nogil:
        """The lowest feature and cut wins a tie."""
        cdef int64_t edge = self.total.neg_gradient - 2 * left
        if edge * self.constraint[feature] < 0 or max(edge, -edge) <= self.best_abs_edge:
            return False
        self.best_edge, self.best_abs_edge = edge, max(edge, -edge)
        self.best = no_split()
        self.best.feature, self.best.rule, self.best.bin = feature, rule, bin
        return True

    cdef void scan_cuts(self, Py_ssize_t feature, const int64_t* histogram) noexcept nogil:
        cdef int64_t missing = histogram[MISSING_BIN]
        cdef Py_ssize_t n_bins = self.n_bins[feature]
        self.scan_side(feature, histogram, MISSING_LEFT, missing, n_bins - 1)
        if missing != 0:
            self.scan_side(feature, histogram, MISSING_RIGHT, 0, n_bins)
        elif self.best.feature == feature:
            self.place_unseen_missing(&self.best)

    cdef void scan_side(
        self, Py_ssize_t feature, const int64_t* histogram, int rule, int64_t left, Py_ssize_t stop
    ) noexcept nogil:
        # Nearly every cut is worse than the best so far: its left sum lies in a known range, which
        # one unsigned comparison tests.
        cdef Py_ssize_t bin = 1
        cdef int64_t lowest
        cdef uint64_t above_lowest, span
        while bin < stop:
            lowest = (self.total.neg_gradient - self.best_abs_edge) // 2 + 1
            span = max(self.best_abs_edge - 2, 0)
            above_lowest = left - lowest + histogram[bin]
            while above_lowest < span and bin + 1 < stop:
                bin += 1
                above_lowest += histogram[bin]
            left = <int64_t>above_lowest + lowest
            self.offer(feature, rule, bin, left)
            bin += 1

    cdef void scan_categories(self, Py_ssize_t feature, const int64_t* histogram) noexcept nogil:
        """The best set of categories is those with a positive sum."""
        cdef int64_t left = 0
        cdef Py_ssize_t bin
        for bin in range(self.n_bins[feature]):
            left += min(histogram[bin], 0)
        if left == 0 or left == self.total.neg_gradient:
            return
        if not self.offer(feature, BY_CATEGORY, 0, left):
            return
        for bin in range(self.n_bins[feature]):
            put_in_mask(self.best.mask, bin, histogram[bin] > 0)
        if histogram[MISSING_BIN] == 0:
            self.place_unseen_missing(&self.best)
