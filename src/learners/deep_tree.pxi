# Deep, randomised trees: each node splits on the best of a few features drawn at random. Large
# nodes search the cuts of each; small ones try one random cut of each, which is both cheaper and
# smoother. Several workers can share a search but not a random cut, so they share a tree only if
# the rows are so many that every node to be split is large.
#
# Takes from
#   base/constants: BYTE_BINS, BY_CATEGORY, MASK_BYTES, MAX_LEAVES, MISSING_BIN, MISSING_LEFT,
#     MISSING_RIGHT
#   base/common: GRADIENT_PAIR, GradientPair, add_pair, in_mask, minus
#   base/numerics: draw, draw_below, to_fixed, weighted
#   base/rows: Term
#   losses/base: Loss
#   learners/columns: BinnedColumns
#   learners/base: Config
#   learners/split: Node, SPLIT, Split, no_split, put_in_mask
#   learners/histogram: HistogramLearner, Merging, Scan, draw_merging, has_missing, last_bin_of,
#     split_gain

cdef enum:
    SECOND_ROW_TRIES = 4     # draws of a second row that differs from the first
    CANDIDATES = 6     # features that a node tries
    SEARCH_ROWS = 100  # a node with fewer tries random cuts
    POLLED_ROWS = 10000  # a node with more looks for Ctrl-C
    ROWS_A_CUT = 16     # a search tries a cut for every so many rows, and at least max_cuts
    HISTOGRAM_ROOM = 260  # bins; padded, to spread over the cache's sets
    FINEST_SPLIT = 128  # a node with under 1 / this of the weight is a leaf

DEEP_TREE_SHARED_ROWS = SEARCH_ROWS * FINEST_SPLIT


cdef struct BagRow:
    GradientPair sums
    uint32_t source  # its place in the columns
    uint32_t row


cdef struct OtherRow:
    # One that is outside the bag, or held out.
    uint32_t source, row


BAG_ROW = np.dtype([("sums", GRADIENT_PAIR), ("source", np.uint32), ("row", np.uint32)])
OTHER_ROW = np.dtype([("source", np.uint32), ("row", np.uint32)])

ctypedef fused AnyRow:
    BagRow
    OtherRow


cdef inline int64_t goes_right(
    const uint8_t* mask, uint8_t wrap, uint8_t first_right, uint8_t bin
) noexcept nogil:
    return <uint8_t>(bin - wrap) >= first_right if mask == NULL else in_mask(mask, bin)


cdef inline Py_ssize_t sort_out(
    const Split* split, const uint8_t* bins, const AnyRow* rows, Py_ssize_t n, AnyRow* divided,
    GradientPair* left_sums,
) noexcept nogil:
    """Count the rows that go left, and sum a bag's.

    Unless `divided` is NULL, they are copied to its front and the others to its back.
    """
    cdef const uint8_t* mask = NULL
    if split.rule == BY_CATEGORY:
        mask = &split.mask[0]
    cdef uint8_t wrap = split.rule == MISSING_RIGHT, first_right = split.bin + 1 - wrap
    cdef int64_t neg_gradient = 0, hessian = 0, side
    cdef Py_ssize_t left = 0, i
    for i in range(n):
        side = goes_right(mask, wrap, first_right, bins[rows[i].source])
        if AnyRow is BagRow:
            neg_gradient += rows[i].sums.neg_gradient & (side - 1)
            hessian += rows[i].sums.hessian & (side - 1)
        if divided != NULL:
            divided[left + ((n - 1 - i) & -side)] = rows[i]
        left += 1 - side
    if AnyRow is BagRow:
        left_sums[0] = GradientPair(neg_gradient, hessian)
    return left


cdef inline void fill_some(
    const uint8_t** columns, Py_ssize_t n_columns, GradientPair* histograms, const BagRow* rows,
    Py_ssize_t n,
) noexcept nogil:
    """All the columns share each load of a row. n_columns is a literal, so their loop unrolls."""
    cdef const uint8_t* bins[CANDIDATES]
    cdef GradientPair sums
    cdef Py_ssize_t i, k
    cdef size_t source
    for k in range(n_columns):
        bins[k] = columns[k]
    for i in range(n):
        sums, source = rows[i].sums, rows[i].source
        for k in range(n_columns):
            add_pair(histograms + k * HISTOGRAM_ROOM + bins[k][source], sums)


cdef void merge_histogram(GradientPair* histogram, Py_ssize_t n_bins, Merging merging) noexcept nogil:
    cdef Py_ssize_t bin = 1, into
    cdef GradientPair total
    for into in range(1, merging.n_bins):
        total = GradientPair(0, 0)
        while bin <= last_bin_of(merging, into, n_bins):
            add_pair(&total, histogram[bin])
            bin += 1
        histogram[into] = total


cdef struct NodeRows:
    # The rows that have reached a node. Each kind has as many spare places in its other buffer.
    BagRow* bag
    BagRow* spare_bag
    OtherRow* others
    OtherRow* spare_others
    Py_ssize_t n, n_others


cdef struct NodeTotals:
    # Of a node's rows in the bag, over all the workers.
    GradientPair sums
    int64_t n
    int64_t weight  # in fixed point


@cython.final
cdef class DeepTreeLearner(HistogramLearner):
    """Grows depth first, keeping the rows of each node together."""

    cdef BagRow[:, ::1] bags
    cdef OtherRow[:, ::1] others
    cdef Split[::1] tree
    cdef Py_ssize_t n_splits, n_leaves, n_candidates
    cdef Py_ssize_t n_allowed  # the active features that the present node may use, which come first
    cdef double min_split_weight
    cdef NodeTotals message  # not a local: other threads may write to it after a cancelled call
    cdef GradientPair histograms[CANDIDATES][HISTOGRAM_ROOM]

    def __init__(self, Loss loss, BinnedColumns columns, Config config):
        HistogramLearner.__init__(self, loss, columns, config)
        self.symmetric = False
        self.n_candidates = min(self.n_active, CANDIDATES)
        self.n_active = self.usable.shape[0]
        self.min_split_weight = max(
            2 * self.min_leaf_weight,
            self.subsample * self.rows.subset_weight[0] / FINEST_SPLIT,
        )
        self.bags = np.zeros((2, self.rows.n_train + 1), BAG_ROW)
        self.others = np.zeros((2, self.rows.n + 1), OTHER_ROW)
        self.tree = np.zeros(MAX_LEAVES, SPLIT)

    cdef int grow(self, Term* term) except -1 nogil:
        cdef NodeRows rows = self.root_rows()
        cdef NodeTotals root
        self.total_up(self.rows.total, rows, &root)
        self.set_scales(root.sums.hessian)
        self.n_splits = self.n_leaves = 0
        cdef double weight = root.weight / self.rows.weight_sum_scale
        self.grow_node(rows, root, Node(0.0, weight, -INFINITY, INFINITY), 0)
        return self.finish(&self.tree[0], self.n_splits, term)

    cdef NodeRows root_rows(self) noexcept nogil:
        """Each row is written to both lists, and kept in one. A branch here would be a guess."""
        cdef BagRow* bag = &self.bags[0, 0]
        cdef OtherRow* others = &self.others[0, 0]
        cdef const uint8_t* in_bag = &self.rows.in_bag[0]
        cdef const int64_t* neg_gradient = &self.rows.neg_gradient[0]
        cdef const int64_t* hessian = &self.rows.hessian[0]
        cdef Py_ssize_t n = 0, i
        cdef uint32_t source
        for i in range(self.rows.n_train):
            source = self.rows.source_of(i)
            bag[n].sums.neg_gradient, bag[n].sums.hessian = neg_gradient[i], hessian[i]
            bag[n].source, bag[n].row = source, i
            others[i - n] = OtherRow(source, i)
            n += in_bag[i]
        for i in range(self.rows.n_train, self.rows.n):
            others[i - n] = OtherRow(self.rows.source_of(i), i)
        return NodeRows(bag, &self.bags[1, 0], others, &self.others[1, 0], n, self.rows.n - n)

    cdef int total_up(self, GradientPair sums, NodeRows rows, NodeTotals* totals) except -1 nogil:
        cdef double scale = self.rows.weight_sum_scale
        cdef int64_t weight = 0
        cdef Py_ssize_t i
        if self.rows.weight == NULL:
            weight = rows.n * to_fixed(scale)
        else:
            for i in range(rows.n):
                weight += weighted(scale, self.rows.weight, rows.bag[i].row)
        self.message = NodeTotals(sums, rows.n, weight)
        self.comm.allreduce_sum(&self.message, 4)
        totals[0] = self.message
        return 0

    cdef int32_t grow_node(
        self, NodeRows rows, NodeTotals totals, Node node, Py_ssize_t depth
    ) except 1000000 nogil:
        """Returns the number of the node's split, or ~leaf."""
        cdef Split split = no_split()
        if rows.n > POLLED_ROWS:
            self.comm.poll()
        if (
            depth < self.max_depth and totals.n > 1 and node.weight >= self.min_split_weight
            and self.n_splits < MAX_LEAVES - 1
        ):
            self.find_allowed(depth)
            if totals.n >= SEARCH_ROWS or not self.comm.alone:
                self.search_cuts(rows, totals, &split)
            else:
                self.try_random_cuts(rows, totals.sums, &split)
        if split.feature < 0:
            return self.make_leaf(rows, node)
        cdef NodeRows halves[2]
        cdef GradientPair sums[2]
        cdef NodeTotals left, right
        cdef Node children[2]
        cdef Py_ssize_t number = self.n_splits
        self.divide(&split, rows, halves, &sums[0])
        self.total_up(sums[0], halves[0], &left)
        right = NodeTotals(
            minus(totals.sums, left.sums), totals.n - left.n, totals.weight - left.weight
        )
        sums[0], sums[1] = left.sums, right.sums
        children[0].weight = left.weight / self.rows.weight_sum_scale
        children[1].weight = right.weight / self.rows.weight_sum_scale
        self.set_children(node, self.constraint[split.feature], sums, children)
        self.n_splits += 1
        if self.interactions is not None:
            self.interactions.take(depth, split.feature, depth + 1)
        split.left = self.grow_node(halves[0], left, children[0], depth + 1)
        split.right = self.grow_node(halves[1], right, children[1], depth + 1)
        self.tree[number] = split
        return number

    cdef void divide(
        self, const Split* split, NodeRows rows, NodeRows* halves, GradientPair* left_sums
    ) noexcept nogil:
        cdef const uint8_t* bins = self.bins_of(split.feature)
        cdef Py_ssize_t n = sort_out(split, bins, rows.bag, rows.n, rows.spare_bag, left_sums)
        cdef Py_ssize_t m = sort_out(split, bins, rows.others, rows.n_others, rows.spare_others, NULL)
        halves[0] = NodeRows(rows.spare_bag, rows.bag, rows.spare_others, rows.others, n, m)
        halves[1] = NodeRows(
            rows.spare_bag + n, rows.bag + n, rows.spare_others + m, rows.others + m,
            rows.n - n, rows.n_others - m,
        )

    cdef int32_t make_leaf(self, NodeRows rows, Node node) noexcept nogil:
        cdef Py_ssize_t leaf = self.n_leaves, i
        cdef uint16_t* leaf_of = &self.leaf[0]
        self.n_leaves += 1
        self.leaf_values[leaf], self.leaf_weights[leaf] = node.value, node.weight
        for i in range(rows.n):
            leaf_of[rows.bag[i].row] = leaf
        for i in range(rows.n_others):
            leaf_of[rows.others[i].row] = leaf
        return ~leaf

    cdef void find_allowed(self, Py_ssize_t depth) noexcept nogil:
        cdef Py_ssize_t n = 0, j
        self.n_allowed = self.n_active
        if self.interactions is None:
            return
        for j in range(self.n_active):
            if self.interactions.allows(depth, self.active[j]):
                self.active[n], self.active[j] = self.active[j], self.active[n]
                n += 1
        self.n_allowed = n

    cdef Py_ssize_t draw_feature(self, Py_ssize_t drawn) noexcept nogil:
        """One step of a shuffle of the features."""
        cdef Py_ssize_t j = drawn + draw_below(&self.stream, self.n_allowed - drawn)
        self.active[drawn], self.active[j] = self.active[j], self.active[drawn]
        return self.active[drawn]

    cdef int search_cuts(self, NodeRows rows, NodeTotals totals, Split* best) except -1 nogil:
        cdef const uint8_t* columns[CANDIDATES]
        cdef Py_ssize_t n = min(self.n_candidates, self.n_allowed), k, feature, n_bins
        cdef Py_ssize_t most_cuts = max(self.max_cuts, totals.n // ROWS_A_CUT)
        cdef double gain = 0
        cdef Merging merging
        cdef Scan scan
        for k in range(n):
            feature = self.draw_feature(k)
            columns[k] = self.bins_of(feature)
            memset(self.histograms[k], 0, self.n_bins[feature] * sizeof(GradientPair))
        self.fill(columns, n, rows)
        for k in range(n):
            feature, n_bins = self.active[k], self.n_bins[self.active[k]]
            merging = draw_merging(
                n_bins, BYTE_BINS if self.categorical[feature] else most_cuts, &self.stream
            )
            if merging.shift:
                merge_histogram(self.histograms[k], n_bins, merging)
            self.comm.allreduce_sum(self.histograms[k], 2 * merging.n_bins)
            scan = Scan(&self.histograms[k][0], 0, merging.n_bins, &totals.sums, 1, 0.0, 0)
            if self.try_feature(feature, scan, best, &gain):
                best.bin = last_bin_of(merging, best.bin, n_bins)
                if not has_missing(&scan):
                    self.place_unseen_missing(best)
        return 0

    cdef void fill(self, const uint8_t** columns, Py_ssize_t n, NodeRows rows) noexcept nogil:
        cdef Py_ssize_t k
        if n == CANDIDATES:
            fill_some(columns, CANDIDATES, self.histograms[0], rows.bag, rows.n)
            return
        for k in range(0, n - 1, 2):
            fill_some(columns + k, 2, self.histograms[k], rows.bag, rows.n)
        if n % 2:
            fill_some(columns + n - 1, 1, self.histograms[n - 1], rows.bag, rows.n)

    cdef void try_random_cuts(self, NodeRows rows, GradientPair total, Split* best) noexcept nogil:
        cdef Py_ssize_t tried = 0, j, feature
        cdef double gain, best_gain = -INFINITY
        cdef Split split = no_split()
        cdef GradientPair left
        for j in range(min(self.n_allowed, 4 * self.n_candidates)):
            feature = self.draw_feature(j)
            if not self.draw_split(feature, rows, &split):
                continue
            sort_out(&split, self.bins_of(feature), rows.bag, rows.n, <BagRow*>NULL, &left)
            gain = split_gain(
                left.neg_gradient, left.hessian, total, self.ridge, self.constraint[feature]
            )
            if gain > best_gain and gain != 0:
                best_gain, best[0] = gain, split
            tried += 1
            if tried == self.n_candidates:
                return

    cdef bint draw_split(self, Py_ssize_t feature, NodeRows rows, Split* split) noexcept nogil:
        """A split that separates two rows drawn at random."""
        cdef const uint8_t* bins = self.bins_of(feature)
        cdef Py_ssize_t one = bins[rows.bag[draw_below(&self.stream, rows.n)].source]
        cdef Py_ssize_t other = one, j
        cdef uint64_t bits = 0
        for j in range(SECOND_ROW_TRIES):
            other = bins[rows.bag[draw_below(&self.stream, rows.n)].source]
            if other != one:
                break
        else:
            return False
        one, other = min(one, other), max(one, other)
        split.feature = feature
        if self.categorical[feature]:
            split.rule = BY_CATEGORY
            for j in range(MASK_BYTES):
                bits = draw(&self.stream) if j % 8 == 0 else bits >> 8
                split.mask[j] = bits & 255
            put_in_mask(split.mask, other, not in_mask(split.mask, one))
        elif one == MISSING_BIN:
            split.rule, split.bin = MISSING_RIGHT, self.n_bins[feature] - 1
        else:
            split.rule, split.bin = MISSING_LEFT, one + draw_below(&self.stream, other - one)
        if one != MISSING_BIN:
            self.place_unseen_missing(split)
        return True
