# Filling histograms of gradients and hessians by bin, and finding the best split in them.
#
# Takes from
#   base/constants: BYTE_BINS, BY_CATEGORY, MASK_BYTES, MISSING_LEFT, MISSING_RIGHT
#   base/common: GRADIENT_PAIR, GradientPair, add_pair, add_up
#   base/numerics: draw_below, from_fixed
#   losses/base: Loss
#   learners/columns: BinnedColumns
#   learners/base: Config
#   learners/split: Split, SplitLearner, no_split, put_in_mask


cdef struct SampledRow:
    # A row chosen for a histogram.
    GradientPair sums
    uint32_t row     # its place in the columns
    uint32_t offset  # from the first node's histogram to this row's


SAMPLED_ROW = np.dtype([("sums", GRADIENT_PAIR), ("row", np.uint32), ("offset", np.uint32)])


# cells[BYTE_BINS * j + bin] is where in a node's histograms that bin of column j is summed. If no
# bins are merged, a pointer to each column's first cell saves that look-up. The caller makes those
# pointers, or the compiler would add them up again for every row. `merges` is a literal.

cdef inline Py_ssize_t histogram_of(Py_ssize_t j, bint merges) noexcept nogil:
    return 0 if merges else j


cdef inline size_t cell_in(
    const uint32_t* cells, Py_ssize_t j, size_t bin, bint merges
) noexcept nogil:
    return (cells + BYTE_BINS * j)[bin] if merges else bin


cdef inline void fill_pairs(
    const uint8_t** columns, Py_ssize_t n_columns, const uint32_t* cells, bint merges,
    GradientPair** histograms, const SampledRow* sampled, Py_ssize_t n,
) noexcept nogil:
    """Four columns share each load of a sampled row."""
    cdef const uint8_t* a = columns[0]
    cdef const uint8_t* b
    cdef const uint8_t* c
    cdef const uint8_t* d
    cdef GradientPair* by_a
    cdef GradientPair* by_b
    cdef GradientPair* by_c
    cdef GradientPair* by_d
    cdef GradientPair sums
    cdef size_t row, offset, at_a, at_b, at_c, at_d
    cdef Py_ssize_t i, j
    if n_columns < 4:
        for i in range(n):
            sums, row, offset = sampled[i].sums, sampled[i].row, sampled[i].offset
            for j in range(n_columns):
                at_a = offset + cell_in(cells, j, columns[j][row], merges)
                add_pair(histograms[histogram_of(j, merges)] + at_a, sums)
        return
    b, c, d = columns[1], columns[2], columns[3]
    by_a, by_b = histograms[0], histograms[histogram_of(1, merges)]
    by_c, by_d = histograms[histogram_of(2, merges)], histograms[histogram_of(3, merges)]
    for i in range(n):
        sums, row, offset = sampled[i].sums, sampled[i].row, sampled[i].offset
        at_a = offset + cell_in(cells, 0, a[row], merges)
        at_b = offset + cell_in(cells, 1, b[row], merges)
        at_c = offset + cell_in(cells, 2, c[row], merges)
        at_d = offset + cell_in(cells, 3, d[row], merges)
        add_pair(by_a + at_a, sums)
        add_pair(by_b + at_b, sums)
        add_pair(by_c + at_c, sums)
        add_pair(by_d + at_d, sums)


cdef struct Merging:
    # When cuts are sampled, 2**shift neighbouring bins are merged, starting `phase` bins early.
    int shift, phase
    Py_ssize_t n_bins  # once merged


cdef inline Merging draw_merging(
    Py_ssize_t n_bins, Py_ssize_t most_cuts, uint64_t* stream
) noexcept nogil:
    cdef Merging merging = Merging(0, 0, n_bins)
    while n_bins - 2 > most_cuts << merging.shift:
        merging.shift += 1
    if merging.shift:
        merging.phase = draw_below(stream, 1 << merging.shift)
        merging.n_bins = ((n_bins - 2 + merging.phase) >> merging.shift) + 2
    return merging


cdef inline Py_ssize_t last_bin_of(Merging merging, Py_ssize_t bin, Py_ssize_t n_bins) noexcept nogil:
    """The last of the original bins in a merged one."""
    return min((bin << merging.shift) - merging.phase, n_bins - 1)


cdef struct Scan:
    # One feature's histograms in the nodes that will share a split.
    const GradientPair* histogram  # of the first node
    Py_ssize_t stride      # to the next node's
    Py_ssize_t n_bins
    const GradientPair* totals
    Py_ssize_t n_nodes
    double ridge
    int constraint


cdef inline double split_gain(
    double left_neg_gradient, double left_hessian, GradientPair total, double ridge, int constraint
) noexcept nogil:
    """The loss reduction G_L**2 / H_L + G_R**2 / H_R - G**2 / H; 0 if it breaks the constraint.

    G is a sum of negative gradients, and H one of hessians plus the ridge, as in XGBoost.
    """
    cdef double g = total.neg_gradient, h = total.hessian
    cdef double g_left = left_neg_gradient, g_right = g - g_left
    cdef double h_left = left_hessian + ridge, h_right = h - left_hessian + ridge
    cdef double gain = (
        (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right)
        - g * g / (h + ridge)
    )
    return gain if constraint == 0 or constraint * (g_right * h_left - g_left * h_right) >= 0 else 0.0


cdef void add_gains(
    const Scan* scan, const uint8_t* order, Py_ssize_t n, bint cumulative, double* gains
) noexcept nogil:
    """gains[j] is for sending left the bin order[j], and if cumulative all those before it."""
    cdef int64_t neg_gradients[BYTE_BINS]
    cdef int64_t hessians[BYTE_BINS]
    cdef int64_t neg_gradient, hessian
    cdef const GradientPair* histogram
    cdef GradientPair total
    cdef double ridge = scan.ridge
    cdef int constraint = scan.constraint
    cdef Py_ssize_t node, j
    memset(gains, 0, n * sizeof(double))
    for node in range(scan.n_nodes):
        total = scan.totals[node]
        if total.hessian == 0:
            continue
        histogram = scan.histogram + node * scan.stride
        neg_gradient = hessian = 0
        if cumulative:
            for j in range(n):
                neg_gradient += histogram[order[j]].neg_gradient
                hessian += histogram[order[j]].hessian
                neg_gradients[j], hessians[j] = neg_gradient, hessian
        else:
            for j in range(n):
                neg_gradients[j] = histogram[order[j]].neg_gradient
                hessians[j] = histogram[order[j]].hessian
        for j in range(n):
            gains[j] += split_gain(
                from_fixed(neg_gradients[j]), from_fixed(hessians[j]), total, ridge, constraint
            )


cdef inline void add_cut_gains(
    const Scan* scan, Py_ssize_t first, Py_ssize_t n, int constraint, double* gains
) noexcept nogil:
    """As add_gains does, for n bins in order from the first. `constraint` may be a literal."""
    cdef GradientPair left[BYTE_BINS]
    cdef GradientPair total
    cdef double ridge = scan.ridge
    cdef Py_ssize_t node, j
    memset(gains, 0, n * sizeof(double))
    for node in range(scan.n_nodes):
        total = scan.totals[node]
        if total.hessian == 0:
            continue
        add_up(scan.histogram + node * scan.stride + first, n, left)
        for j in range(n):
            gains[j] += split_gain(
                from_fixed(left[j].neg_gradient), from_fixed(left[j].hessian), total, ridge,
                constraint,
            )


cdef void cut_gains(const Scan* scan, Py_ssize_t first, double* gains) noexcept nogil:
    if scan.constraint == 0:
        add_cut_gains(scan, first, scan.n_bins - 1, 0, gains)
    else:
        add_cut_gains(scan, first, scan.n_bins - 1, scan.constraint, gains)


cdef Py_ssize_t improve(
    const double* gains, Py_ssize_t start, Py_ssize_t stop, double* best_gain
) noexcept nogil:
    """The first place of the largest gain, or -1 if none beats best_gain."""
    cdef Py_ssize_t winner = -1, j
    for j in range(start, stop):
        if gains[j] > best_gain[0]:
            best_gain[0], winner = gains[j], j
    return winner


cdef bint has_missing(const Scan* scan) noexcept nogil:
    cdef Py_ssize_t node
    for node in range(scan.n_nodes):
        if scan.histogram[node * scan.stride].hessian != 0:
            return True
    return False


cdef bint best_cut(const Scan* scan, Split* split, double* best_gain) noexcept nogil:
    """Set the split's rule and bin, if this feature beats best_gain."""
    cdef double gains[BYTE_BINS]
    cdef Py_ssize_t n = scan.n_bins - 1, winner
    cdef double before = best_gain[0]
    cut_gains(scan, 0, gains)
    winner = improve(gains, 1, n, best_gain)
    if winner >= 0:
        split.rule, split.bin = MISSING_LEFT, winner
    if has_missing(scan):
        cut_gains(scan, 1, gains)
        winner = improve(gains, 0, n, best_gain)
        if winner >= 0:
            split.rule, split.bin = MISSING_RIGHT, winner + 1
    return best_gain[0] > before


cdef Py_ssize_t order_categories(const Scan* scan, uint8_t* order) noexcept nogil:
    """Sort the categories present by the negative gradient that the nodes have not explained."""
    cdef double residual[BYTE_BINS]
    cdef double hessian[BYTE_BINS]
    cdef double mean, key
    cdef const GradientPair* histogram
    cdef Py_ssize_t node, bin, n = 0, j
    memset(residual, 0, scan.n_bins * sizeof(double))
    memset(hessian, 0, scan.n_bins * sizeof(double))
    for node in range(scan.n_nodes):
        histogram = scan.histogram + node * scan.stride
        mean = scan.totals[node].neg_gradient / (scan.totals[node].hessian + 1.0)
        for bin in range(scan.n_bins):
            residual[bin] += (
                from_fixed(histogram[bin].neg_gradient) - mean * from_fixed(histogram[bin].hessian)
            )
            hessian[bin] += from_fixed(histogram[bin].hessian)
    for bin in range(scan.n_bins):
        if hessian[bin] == 0:
            continue
        key = residual[bin] = residual[bin] / (hessian[bin] + 3 * scan.ridge)
        j = n
        while j > 0 and residual[order[j - 1]] > key:
            order[j] = order[j - 1]
            j -= 1
        order[j] = bin
        n += 1
    return n


cdef bint best_categories(
    const Scan* scan, double chance_gain, Split* split, double* best_gain
) noexcept nogil:
    """Set the split's rule and mask, if one category or a sorted run of them beats best_gain.

    Sorting fits noise, by about chance_gain for every two categories, so a run must pay that back.
    """
    cdef uint8_t order[BYTE_BINS]
    cdef double gains[BYTE_BINS]
    cdef Py_ssize_t n = order_categories(scan, order), start = 0, stop = 0, winner, j
    if n < 2:
        return False
    add_gains(scan, order, n, False, gains)
    winner = improve(gains, 0, n, best_gain)
    if winner >= 0:
        start, stop = winner, winner + 1
    if n > 3:
        add_gains(scan, order, n - 1, True, gains)
        for j in range(n - 1):
            gains[j] -= 0.5 * (n - 3) * chance_gain
        winner = improve(gains, 0, n - 1, best_gain)
        if winner >= 0:
            start, stop = 0, winner + 1
    if stop == 0:
        return False
    split.rule = BY_CATEGORY
    memset(split.mask, 255, MASK_BYTES)
    for j in range(start, stop):
        put_in_mask(split.mask, order[j], False)
    return True


cdef class HistogramLearner(SplitLearner):
    """What both kinds of tree share."""

    cdef const uint8_t[:, ::1] bins
    cdef Py_ssize_t max_depth, max_cuts
    cdef double subsample
    cdef double chance_gain  # the mean gain of a split at random

    def __init__(self, Loss loss, BinnedColumns columns, Config config):
        SplitLearner.__init__(self, loss, columns, config)
        self.bins = columns.narrow_bins
        self.max_depth, self.max_cuts = config.max_depth, config.max_cuts
        self.subsample = config.subsample

    cdef inline const uint8_t* bins_of(self, Py_ssize_t feature) noexcept nogil:
        return &self.bins[self.stored[feature], 0]

    cdef void set_scales(self, int64_t bag_hessian) noexcept nogil:
        self.set_ridge(bag_hessian, self.subsample)
        self.chance_gain = 0.25 * bag_hessian / (self.subsample * self.rows.subset_weight[0])

    cdef bint try_feature(
        self, Py_ssize_t feature, Scan scan, Split* best, double* best_gain
    ) noexcept nogil:
        cdef Split split = no_split()
        scan.ridge, scan.constraint = self.ridge, self.constraint[feature]
        if not (
            best_categories(&scan, self.chance_gain, &split, best_gain)
            if self.categorical[feature] else best_cut(&scan, &split, best_gain)
        ):
            return False
        split.feature = feature
        best[0] = split
        return True
