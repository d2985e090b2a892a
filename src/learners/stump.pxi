# The published stump: +-1 on either side of the cut with the largest edge. The exact search is the
# binned one with a bin for each distinct value: columns are sorted once, and ties are never cut.
#
# Since a stump's output is +-1, its edge changes in a round by at most the drift: the summed absolute
# change in the rows' negative gradients. So a feature need not be read while its last known edge,
# plus the drift since, is under one that this round has found.
#
# Takes from
#   base/constants: BY_CATEGORY, MISSING_BIN, MISSING_LEFT, MISSING_RIGHT
#   base/common: GradientPair
#   base/rows: Term
#   losses/base: Loss, StepSums
#   learners/columns: BinnedColumns
#   learners/base: Config
#   learners/split: Split, SplitLearner, descend, no_split, put_in_mask
#   learners/stump_histogram: fill_histograms

cdef enum:
    GROUP_BINS = 8192  # a worker that works alone fills this many, and scans them while they are hot
    BOUNDED_ROWS = 30000  # with fewer, a feature of noise is seldom far enough behind to skip
    ROW_CHUNK = 16384  # rows whose gradients fit the second-level cache

cdef int64_t UNKNOWN_EDGE = 1LL << 60


cdef int64_t largest_edge(
    const int64_t* histogram, Py_ssize_t n_bins, bint categorical
) noexcept nogil:
    """Of any stump on one feature, also those that a constraint rules out."""
    cdef int64_t total = 0, lowest = 0, highest = 0, missing = histogram[MISSING_BIN]
    cdef Py_ssize_t bin
    for bin in range(1, n_bins):
        total += histogram[bin]
        if categorical:
            lowest, highest = lowest + min(histogram[bin], 0), highest + max(histogram[bin], 0)
        else:
            lowest, highest = min(lowest, total), max(highest, total)
    return max(total - 2 * lowest, 2 * highest - total) + max(missing, -missing)


@cython.final
cdef class StumpLearner(SplitLearner):
    """Scans histograms of the negative gradient alone for the largest absolute edge."""

    cdef BinnedColumns columns
    cdef int64_t[::1] histograms
    cdef GradientPair total
    cdef Split best
    cdef int64_t best_edge, best_abs_edge
    cdef bint has_bounds
    cdef int64_t[::1] bounds  # on the absolute edge of each feature; ~bound if read in this round
    cdef int64_t drift        # not a local: other threads may write to it after a cancelled call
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
        self.bounds = np.full(len(self.n_bins), UNKNOWN_EDGE, np.int64)
        self.has_bounds = (
            loss.measures_drift and config.subsample >= 1 and self.n_active == len(self.usable)
            and self.rows.subset_weight[0] >= BOUNDED_ROWS
        )

    cdef int grow(self, Term* term) except -1 nogil:
        self.search()
        memset(&self.leaf[0], 0, self.rows.n * sizeof(uint16_t))
        if self.best.feature < 0:
            self.leaf_values[0] = 0
            self.sum_leaf_weights(1)
            return self.finish(&self.best, 0, term)
        self.assign_leaves()
        cdef int64_t hessian = self.total.hessian
        self.leaf_values[1] = self.loss.step(StepSums(self.best_edge, hessian, 0, hessian, hessian))
        self.leaf_values[0] = -self.leaf_values[1]
        self.sum_leaf_weights(2)
        return self.finish(&self.best, 1, term)

    cdef void assign_leaves(self) noexcept nogil:
        cdef Py_ssize_t column = self.stored[self.best.feature], run, first, source, n
        for run in range(self.rows.run_starts.shape[0] - 1):
            first = self.rows.run_starts[run]
            source, n = self.rows.source_of(first), self.rows.run_starts[run + 1] - first
            if self.columns.is_wide:
                descend(&self.best, &self.columns.wide_bins[column, source], &self.leaf[first], n)
            else:
                descend(&self.best, &self.columns.narrow_bins[column, source], &self.leaf[first], n)

    cdef int search(self) except -1 nogil:
        """First the features that could come near the last round's edge, then any that could win."""
        cdef int64_t likely = self.best_abs_edge - self.best_abs_edge // 16
        cdef Py_ssize_t j
        self.best, self.best_edge, self.best_abs_edge = no_split(), 0, 0
        if not self.has_bounds:
            return self.search_among(&self.active[0], self.n_active)
        self.drift = self.rows.drift
        self.comm.allreduce_sum(&self.drift, 1)
        for j in range(self.bounds.shape[0]):
            self.bounds[j] = min(max(self.bounds[j], ~self.bounds[j]) + self.drift, UNKNOWN_EDGE)
        self.search_from(likely)
        return self.search_from(self.best_abs_edge)

    cdef int search_from(self, int64_t least_bound) except -1 nogil:
        cdef Py_ssize_t n = 0, j
        for j in range(self.n_active):
            self.chosen[n] = self.active[j]
            n += self.bounds[self.active[j]] >= least_bound
        return self.search_among(&self.chosen[0], n)

    cdef int search_among(self, const int32_t* features, Py_ssize_t n) except -1 nogil:
        cdef Py_ssize_t start = 0, stop, size, j, feature
        cdef GradientPair row_total = self.rows.total
        cdef int64_t* histogram
        while start < n:
            stop, size = start, 2
            while stop < n and (size < GROUP_BINS or (stop - start) % 4 or not self.comm.alone):
                size += self.n_bins[features[stop]]
                stop += 1
            histogram = &self.histograms[0]
            memset(histogram, 0, size * sizeof(int64_t))
            # The totals travel with the bins.
            histogram[0], histogram[1] = row_total.neg_gradient, row_total.hessian
            self.fill(features + start, stop - start, histogram + 2)
            self.comm.allreduce_sum(histogram, size)
            self.total = GradientPair(histogram[0], histogram[1])
            histogram += 2
            for j in range(start, stop):
                feature = features[j]
                self.scan(feature, histogram)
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
        if self.has_bounds:
            self.bounds[feature] = ~largest_edge(
                histogram, self.n_bins[feature], self.categorical[feature]
            )

    cdef int fill(
        self, const int32_t* features, Py_ssize_t n_features, int64_t* histogram
    ) except -1 nogil:
        cdef const int64_t* neg_gradient = &self.rows.neg_gradient[0]
        cdef Py_ssize_t run = 0, first = 0, source, n
        while first < self.rows.n_train:
            run += first == self.rows.run_starts[run + 1]
            source = self.rows.source_of(first)
            n = min(ROW_CHUNK, self.rows.run_starts[run + 1] - first)
            if self.columns.is_wide:
                fill_histograms(
                    &self.columns.wide_bins[0, source], self.columns.wide_bins.shape[1],
                    &self.stored[0], features, n_features, &self.n_bins[0], neg_gradient + first, n,
                    histogram,
                )
            else:
                fill_histograms(
                    &self.columns.narrow_bins[0, source], self.columns.narrow_bins.shape[1],
                    &self.stored[0], features, n_features, &self.n_bins[0], neg_gradient + first, n,
                    histogram,
                )
            if first // ROW_CHUNK < (first + n) // ROW_CHUNK:
                self.comm.poll()
            first += n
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
