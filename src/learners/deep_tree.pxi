# Deep, randomised trees: each node splits on the best of a few features drawn at random. Large
# nodes search every cut of each; small ones try one random cut of each, which is both cheaper and
# smoother. Several workers can share a search but not a random cut, so they share a tree only if
# the rows are so many that every node to be split is large.
#
# Takes from
#   base/constants: BYTE_BINS, BY_CATEGORY, MASK_BYTES, MAX_LEAVES, MISSING_BIN, MISSING_LEFT,
#     MISSING_RIGHT
#   base/common: GradientPair, in_mask, minus
#   base/numerics: draw, draw_below, to_fixed, weighted
#   base/rows: Term
#   losses/base: Loss
#   learners/columns: BinnedColumns
#   learners/base: Config
#   learners/split: Node, SPLIT, Split, no_split, put_in_mask
#   learners/histogram: HistogramLearner, SAMPLED_ROW, SampledRow, Scan, fill_pairs, has_missing,
#     split_gain

cdef enum:
    SECOND_ROW_TRIES = 4     # draws of a second row that differs from the first
    CANDIDATES = 6     # features that a node tries
    SEARCH_ROWS = 100  # a node with fewer tries random cuts
    POLLED_ROWS = 10000  # a node with more looks for Ctrl-C
    FINEST_SPLIT = 128  # a node with under 1 / this of the weight is a leaf

DEEP_TREE_SHARED_ROWS = SEARCH_ROWS * FINEST_SPLIT


cdef inline void find_sides(
    const Split* split, const uint8_t* bins, const SampledRow* sampled, Py_ssize_t n, uint8_t* sides
) noexcept nogil:
    cdef uint8_t wrap = split.rule == MISSING_RIGHT, first_right = split.bin + 1 - wrap
    cdef Py_ssize_t i
    if split.rule == BY_CATEGORY:
        for i in range(n):
            sides[i] = in_mask(split.mask, bins[sampled[i].row])
    else:
        for i in range(n):
            sides[i] = <uint8_t>(bins[sampled[i].row] - wrap) >= first_right


cdef inline GradientPair sum_left(
    const SampledRow* sampled, Py_ssize_t n, const uint8_t* sides
) noexcept nogil:
    cdef int64_t neg_gradient = 0, hessian = 0
    cdef Py_ssize_t i
    for i in range(n):
        neg_gradient += sampled[i].sums.neg_gradient & (<int64_t>sides[i] - 1)
        hessian += sampled[i].sums.hessian & (<int64_t>sides[i] - 1)
    return GradientPair(neg_gradient, hessian)


cdef inline Py_ssize_t partition(
    const SampledRow* sampled, Py_ssize_t n, const uint8_t* sides, SampledRow* divided
) noexcept nogil:
    """Copy the rows that go left to the front and the others to the back; count the first."""
    cdef Py_ssize_t left = 0, i, side
    for i in range(n):
        side = sides[i]
        divided[left + ((n - 1 - i) & -side)] = sampled[i]
        left += 1 - side
    return left


cdef struct NodeRows:
    # The rows that have reached a node.
    SampledRow* sampled
    SampledRow* spare  # as many, in the other buffer
    Py_ssize_t n


cdef struct NodeTotals:
    # Of a node's rows in the bag, over all the workers.
    GradientPair sums
    int64_t n
    int64_t weight  # in fixed point


@cython.final
cdef class DeepTreeLearner(HistogramLearner):
    """Grows depth first, keeping the rows of each node together."""

    cdef SampledRow[::1] sampled, spare
    cdef uint8_t[::1] sides
    cdef Split[::1] tree
    cdef Py_ssize_t n_splits, n_leaves, n_candidates
    cdef Py_ssize_t n_allowed  # the active features that the present node may use, which come first
    cdef double min_split_weight
    cdef NodeTotals message  # not a local: other threads may write to it after a cancelled call
    cdef GradientPair histograms[4][BYTE_BINS + 4]  # padded, to spread over the cache's sets

    def __init__(self, Loss loss, BinnedColumns columns, Config config):
        HistogramLearner.__init__(self, loss, columns, config)
        self.symmetric = False
        self.n_candidates = min(self.n_active, CANDIDATES)
        self.n_active = self.usable.shape[0]
        self.min_split_weight = max(
            2 * self.min_leaf_weight,
            self.subsample * self.rows.subset_weight[0] / FINEST_SPLIT,
        )
        self.sampled = np.zeros(self.rows.n + 2, SAMPLED_ROW)
        self.spare = np.zeros(self.rows.n + 2, SAMPLED_ROW)
        self.sides = np.zeros(self.rows.n + 1, np.uint8)
        self.tree = np.zeros(MAX_LEAVES, SPLIT)

    cdef int grow(self, Term* term) except -1 nogil:
        cdef SampledRow* sampled = &self.sampled[0]
        cdef SampledRow* spare = &self.spare[0]
        cdef Py_ssize_t n = self.rows.n, i
        memset(&self.sides[0], 1, n)
        for i in range(self.rows.n_train):
            spare[i].sums = GradientPair(self.rows.neg_gradient[i], self.rows.hessian[i])
            self.sides[i] = 1 - self.rows.in_bag[i]
        for i in range(n):
            spare[i].row = i
        cdef NodeRows bag = NodeRows(sampled, spare, partition(spare, n, &self.sides[0], sampled))
        cdef NodeRows rest = NodeRows(sampled + bag.n, spare + bag.n, n - bag.n)
        cdef NodeTotals root
        self.total_up(self.rows.total, bag, &root)
        self.set_scales(root.sums.hessian)
        self.n_splits = self.n_leaves = 0
        cdef double weight = root.weight / self.rows.weight_sum_scale
        self.grow_node(bag, rest, root, Node(0.0, weight, -INFINITY, INFINITY), 0)
        return self.finish(&self.tree[0], self.n_splits, term)

    cdef int total_up(self, GradientPair sums, NodeRows rows, NodeTotals* totals) except -1 nogil:
        cdef double scale = self.rows.weight_sum_scale
        cdef int64_t weight = 0
        cdef Py_ssize_t i
        if self.rows.weight == NULL:
            weight = rows.n * to_fixed(scale)
        else:
            for i in range(rows.n):
                weight += weighted(scale, self.rows.weight, rows.sampled[i].row)
        self.message = NodeTotals(sums, rows.n, weight)
        self.comm.allreduce_sum(&self.message, 4)
        totals[0] = self.message
        return 0

    cdef int32_t grow_node(
        self, NodeRows bag, NodeRows rest, NodeTotals totals, Node node, Py_ssize_t depth
    ) except 1000000 nogil:
        """Returns the number of the node's split, or ~leaf."""
        cdef Split split = no_split()
        if bag.n > POLLED_ROWS:
            self.comm.poll()
        if (
            depth < self.max_depth and totals.n > 1 and node.weight >= self.min_split_weight
            and self.n_splits < MAX_LEAVES - 1
        ):
            self.find_allowed(depth)
            if totals.n >= SEARCH_ROWS or not self.comm.alone:
                self.search_cuts(bag, totals.sums, &split)
            else:
                self.try_random_cuts(bag, totals.sums, &split)
        if split.feature < 0:
            return self.make_leaf(bag, rest, node)
        cdef NodeRows bags[2]
        cdef NodeRows rests[2]
        cdef GradientPair sums[2]
        cdef NodeTotals left, right
        cdef Node children[2]
        cdef Py_ssize_t number = self.n_splits
        self.divide(&split, rest, rests)
        self.divide(&split, bag, bags)
        self.total_up(sum_left(bag.sampled, bag.n, &self.sides[0]), bags[0], &left)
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
        split.left = self.grow_node(bags[0], rests[0], left, children[0], depth + 1)
        split.right = self.grow_node(bags[1], rests[1], right, children[1], depth + 1)
        self.tree[number] = split
        return number

    cdef void divide(self, const Split* split, NodeRows rows, NodeRows* halves) noexcept nogil:
        find_sides(split, &self.bins[split.feature, 0], rows.sampled, rows.n, &self.sides[0])
        cdef Py_ssize_t n_left = partition(rows.sampled, rows.n, &self.sides[0], rows.spare)
        halves[0] = NodeRows(rows.spare, rows.sampled, n_left)
        halves[1] = NodeRows(rows.spare + n_left, rows.sampled + n_left, rows.n - n_left)

    cdef int32_t make_leaf(self, NodeRows bag, NodeRows rest, Node node) noexcept nogil:
        cdef Py_ssize_t leaf = self.n_leaves, i
        self.n_leaves += 1
        self.leaf_values[leaf], self.leaf_weights[leaf] = node.value, node.weight
        for i in range(bag.n):
            self.leaf[bag.sampled[i].row] = leaf
        for i in range(rest.n):
            self.leaf[rest.sampled[i].row] = leaf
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

    cdef int search_cuts(self, NodeRows bag, GradientPair total, Split* best) except -1 nogil:
        cdef const uint8_t* columns[4]
        cdef GradientPair* histograms[4]
        cdef Py_ssize_t n_candidates = min(self.n_candidates, self.n_allowed), j, k, n, feature
        cdef double gain = 0
        cdef Scan scan
        for j in range(0, n_candidates, 4):
            n = min(4, n_candidates - j)
            for k in range(n):
                feature = self.draw_feature(j + k)
                columns[k], histograms[k] = &self.bins[feature, 0], self.histograms[k]
                memset(histograms[k], 0, self.n_bins[feature] * sizeof(GradientPair))
            fill_pairs(columns, histograms, n, bag.sampled, bag.n)
            for k in range(n):
                feature = self.active[j + k]
                self.comm.allreduce_sum(histograms[k], 2 * self.n_bins[feature])
                scan = Scan(histograms[k], 0, self.n_bins[feature], &total, 1, 0.0, 0)
                if self.try_feature(feature, scan, best, &gain) and not has_missing(&scan):
                    self.place_unseen_missing(best)
        return 0

    cdef void try_random_cuts(self, NodeRows bag, GradientPair total, Split* best) noexcept nogil:
        cdef Py_ssize_t tried = 0, j, feature
        cdef double gain, best_gain = -INFINITY
        cdef Split split = no_split()
        cdef GradientPair left
        for j in range(min(self.n_allowed, 4 * self.n_candidates)):
            feature = self.draw_feature(j)
            if not self.draw_split(feature, bag, &split):
                continue
            find_sides(&split, &self.bins[feature, 0], bag.sampled, bag.n, &self.sides[0])
            left = sum_left(bag.sampled, bag.n, &self.sides[0])
            gain = split_gain(
                left.neg_gradient, left.hessian, total, self.ridge, self.constraint[feature]
            )
            if gain > best_gain and gain != 0:
                best_gain, best[0] = gain, split
            tried += 1
            if tried == self.n_candidates:
                return

    cdef bint draw_split(self, Py_ssize_t feature, NodeRows bag, Split* split) noexcept nogil:
        """A split that separates two rows drawn at random."""
        cdef const uint8_t* bins = &self.bins[feature, 0]
        cdef Py_ssize_t one = bins[bag.sampled[draw_below(&self.stream, bag.n)].row], other = one, j
        cdef uint64_t bits = 0
        for j in range(SECOND_ROW_TRIES):
            other = bins[bag.sampled[draw_below(&self.stream, bag.n)].row]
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
