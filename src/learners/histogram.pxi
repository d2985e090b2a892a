# Filling histograms of (pull, curve) by bin, and finding the best split in them.

cdef struct Pick:
    # A row chosen for a histogram.
    Pair sums
    uint32_t row
    uint32_t offset  # from the first node's histogram to this row's


PICK = np.dtype([("sums", PAIR), ("row", np.uint32), ("offset", np.uint32)])


cdef void fill_pairs(
    const uint8_t** columns, Pair** histograms, Py_ssize_t n_columns,
    const Pick* picks, Py_ssize_t n,
) noexcept nogil:
    """Four columns share each load of a pick."""
    cdef const uint8_t* a = columns[0]
    cdef const uint8_t* b
    cdef const uint8_t* c
    cdef const uint8_t* d
    cdef Pair* by_a
    cdef Pair* by_b
    cdef Pair* by_c
    cdef Pair* by_d
    cdef Pair sums
    cdef size_t row, offset
    cdef Py_ssize_t i, j
    if n_columns < 4:
        for j in range(n_columns):
            a, by_a = columns[j], histograms[j]
            for i in range(n):
                add_pair(by_a + picks[i].offset + a[picks[i].row], picks[i].sums)
        return
    b, c, d = columns[1], columns[2], columns[3]
    by_a, by_b, by_c, by_d = histograms[0], histograms[1], histograms[2], histograms[3]
    for i in range(n):
        sums, row, offset = picks[i].sums, picks[i].row, picks[i].offset
        add_pair(by_a + (offset + a[row]), sums)
        add_pair(by_b + (offset + b[row]), sums)
        add_pair(by_c + (offset + c[row]), sums)
        add_pair(by_d + (offset + d[row]), sums)


cdef struct Scan:
    # One feature's histograms in the nodes that will share a split.
    const Pair* histogram  # of the first node
    Py_ssize_t stride      # to the next node's
    Py_ssize_t n_bins
    const Pair* totals
    Py_ssize_t n_nodes
    double ridge
    int direction


cdef inline double split_gain(
    double left_pull, double left_curve, Pair total, double ridge, int direction
) noexcept nogil:
    """What a split adds to the sum of pull**2 / curve; nothing if it breaks the constraint."""
    cdef double pull = total.pull, curve = total.curve
    cdef double right_pull = pull - left_pull
    cdef double left = left_curve + ridge, right = curve - left_curve + ridge
    cdef double gain = (
        (left_pull * left_pull * right + right_pull * right_pull * left) / (left * right)
        - pull * pull / (curve + ridge)
    )
    return gain if direction * (right_pull * left - left_pull * right) >= 0 else 0.0


cdef void add_gains(
    const Scan* scan, const uint8_t* order, Py_ssize_t n, bint cumulative, double* gains
) noexcept nogil:
    """gains[j] is for sending left the bin order[j], and if cumulative all those before it."""
    cdef int64_t pulls[256]
    cdef int64_t curves[256]
    cdef int64_t pull, curve, carry = -<int64_t>cumulative
    cdef const Pair* histogram
    cdef Pair total
    cdef double ridge = scan.ridge
    cdef int direction = scan.direction
    cdef Py_ssize_t node, j
    memset(gains, 0, n * sizeof(double))
    for node in range(scan.n_nodes):
        total = scan.totals[node]
        if total.curve == 0:
            continue
        histogram = scan.histogram + node * scan.stride
        pull = curve = 0
        for j in range(n):
            pull = (pull & carry) + histogram[order[j]].pull
            curve = (curve & carry) + histogram[order[j]].curve
            pulls[j], curves[j] = pull, curve
        for j in range(n):
            gains[j] += split_gain(
                from_fixed(pulls[j]), from_fixed(curves[j]), total, ridge, direction
            )


cdef Py_ssize_t improve(
    const double* gains, Py_ssize_t start, Py_ssize_t stop, double* best_gain
) noexcept nogil:
    """The first place of the largest gain, or -1 if none beats best_gain."""
    cdef Py_ssize_t found = -1, j
    for j in range(start, stop):
        if gains[j] > best_gain[0]:
            best_gain[0], found = gains[j], j
    return found


cdef bint has_missing(const Scan* scan) noexcept nogil:
    cdef Py_ssize_t node
    for node in range(scan.n_nodes):
        if scan.histogram[node * scan.stride].curve != 0:
            return True
    return False


cdef bint best_cut(const Scan* scan, Split* split, double* best_gain) noexcept nogil:
    """Set the split's rule and bin, if this feature beats best_gain."""
    cdef uint8_t order[256]
    cdef double gains[256]
    cdef Py_ssize_t n = scan.n_bins - 1, j, found
    cdef double before = best_gain[0]
    for j in range(n + 1):
        order[j] = j
    add_gains(scan, order, n, True, gains)
    found = improve(gains, 1, n, best_gain)
    if found >= 0:
        split.rule, split.bin = MISSING_LEFT, found
    if has_missing(scan):
        add_gains(scan, order + 1, n, True, gains)
        found = improve(gains, 0, n, best_gain)
        if found >= 0:
            split.rule, split.bin = MISSING_RIGHT, found + 1
    return best_gain[0] > before


cdef Py_ssize_t order_categories(const Scan* scan, uint8_t* order) noexcept nogil:
    """Sort the categories present by the pull that the nodes have not explained."""
    cdef double residual[256]
    cdef double curve[256]
    cdef double mean, key
    cdef const Pair* histogram
    cdef Py_ssize_t node, bin, n = 0, j
    memset(residual, 0, scan.n_bins * sizeof(double))
    memset(curve, 0, scan.n_bins * sizeof(double))
    for node in range(scan.n_nodes):
        histogram = scan.histogram + node * scan.stride
        mean = scan.totals[node].pull / (scan.totals[node].curve + 1.0)
        for bin in range(scan.n_bins):
            residual[bin] += from_fixed(histogram[bin].pull) - mean * from_fixed(histogram[bin].curve)
            curve[bin] += from_fixed(histogram[bin].curve)
    for bin in range(scan.n_bins):
        if curve[bin] == 0:
            continue
        key = residual[bin] = residual[bin] / (curve[bin] + 3 * scan.ridge)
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
    cdef uint8_t order[256]
    cdef double gains[256]
    cdef Py_ssize_t n = order_categories(scan, order), start = 0, stop = 0, found, j
    if n < 2:
        return False
    add_gains(scan, order, n, False, gains)
    found = improve(gains, 0, n, best_gain)
    if found >= 0:
        start, stop = found, found + 1
    if n > 3:
        add_gains(scan, order, n - 1, True, gains)
        for j in range(n - 1):
            gains[j] -= 0.5 * (n - 3) * chance_gain
        found = improve(gains, 0, n - 1, best_gain)
        if found >= 0:
            start, stop = 0, found + 1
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
    cdef Py_ssize_t max_depth
    cdef double subsample
    cdef double chance_gain  # the mean gain of a split at random

    def __init__(self, Loss loss, columns, layout, settings):
        SplitLearner.__init__(self, loss, columns, layout, settings)
        self.bins = columns
        self.max_depth = settings.max_depth
        self.subsample = settings.subsample

    cdef void set_scales(self, int64_t bag_curve) noexcept nogil:
        self.set_ridge(bag_curve, self.subsample)
        self.chance_gain = 0.25 * bag_curve / (self.subsample * self.rows.part_weight[0])

    cdef bint try_feature(
        self, Py_ssize_t feature, Scan scan, Split* best, double* best_gain
    ) noexcept nogil:
        cdef Split split = no_split()
        scan.ridge, scan.direction = self.ridge, self.direction[feature]
        if not (
            best_categories(&scan, self.chance_gain, &split, best_gain)
            if self.categorical[feature] else best_cut(&scan, &split, best_gain)
        ):
            return False
        split.feature = feature
        best[0] = split
        return True
