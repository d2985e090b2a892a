# What stumps and trees share: splits of binned columns, Newton leaves, and the record of both.
#
# Takes from
#   base/constants: BYTE_BINS, BY_CATEGORY, MASK_BYTES, MAX_LEAVES, MISSING_BIN, MISSING_LEFT,
#     MISSING_RIGHT
#   base/common: GradientPair, bin_code, in_mask
#   base/numerics: clip, on_grid, to_fixed, weighted
#   base/rows: Term
#   losses/base: Loss
#   learners/columns: BinnedColumns
#   learners/base: Config, Learner, RecordBuffer


cdef struct Split:
    int32_t feature  # -1 when there is none
    int32_t rule
    int64_t bin      # the last bin of values that goes left
    int32_t left     # the next split, or ~leaf; unused in a symmetric tree
    int32_t right
    uint8_t mask[MASK_BYTES]  # the bins that go right, under BY_CATEGORY


cdef struct Node:
    double value   # before shrinkage
    double weight
    double low     # monotonic constraints confine the values of the nodes below
    double high


SPLIT = np.dtype([
    ("feature", np.int32), ("rule", np.int32), ("bin", np.int64),
    ("left", np.int32), ("right", np.int32), ("mask", np.uint8, MASK_BYTES),
])


cdef inline Split no_split() noexcept nogil:
    cdef Split split
    memset(&split, 0, sizeof(Split))
    split.feature = -1
    return split


cdef inline void put_in_mask(uint8_t* mask, Py_ssize_t bin, bint present) noexcept nogil:
    mask[bin >> 3] = (mask[bin >> 3] & ~(1 << (bin & 7))) | (present << (bin & 7))


cdef inline bint side_of(const Split* split, uint8_t bin) noexcept nogil:
    if split.rule == BY_CATEGORY:
        return in_mask(split.mask, bin)
    return bin > split.bin or (bin == MISSING_BIN and split.rule == MISSING_RIGHT)


cdef void descend(
    const Split* split, const bin_code* bins, uint16_t* node, Py_ssize_t n
) noexcept nogil:
    """Append to each row's node number the side that it takes."""
    # Taking one off wraps the missing bin round to the top.
    cdef bin_code wrap = split.rule == MISSING_RIGHT, first_right = split.bin + 1 - wrap
    cdef uint8_t side[BYTE_BINS]
    cdef Py_ssize_t i
    if split.rule == BY_CATEGORY:
        for i in range(BYTE_BINS):
            side[i] = in_mask(split.mask, i)
        for i in range(n):
            node[i] = 2 * node[i] + side[<uint8_t>bins[i]]
    else:
        for i in range(n):
            node[i] = 2 * node[i] + (<bin_code>(bins[i] - wrap) >= first_right)


TreeRecords = namedtuple(
    "TreeRecords", ["n_splits", "symmetric", "splits", "values", "weights", "gains"]
)


cdef class SplitLearner(Learner):
    """A learner whose terms are trees over binned columns."""

    cdef const Py_ssize_t[::1] n_bins, typical_bin
    cdef const uint8_t[::1] categorical
    cdef uint16_t[::1] leaf
    cdef double[::1] leaf_values, leaf_weights
    cdef int64_t[::1] fixed_weights
    cdef RecordBuffer sizes, splits, values, weights
    cdef RecordBuffer gains  # of a sampled search: see SymmetricTreeLearner.compare_gains
    cdef bint symmetric
    cdef double l2, min_leaf_weight
    cdef double ridge  # l2 on the scale of this round's hessians

    def __init__(self, Loss loss, BinnedColumns columns, Config config):
        Learner.__init__(self, loss, columns, config)
        self.n_bins = columns.n_bins
        self.typical_bin = columns.typical_bin
        self.categorical = columns.categorical
        self.leaf = np.zeros(self.rows.n + 1, np.uint16)
        self.leaf_values = np.zeros(MAX_LEAVES)
        self.leaf_weights = np.zeros(MAX_LEAVES)
        self.fixed_weights = np.zeros(MAX_LEAVES, np.int64)
        self.sizes, self.splits = RecordBuffer(np.int32), RecordBuffer(SPLIT)
        self.values, self.weights = RecordBuffer(np.float64), RecordBuffer(np.float64)
        self.gains = RecordBuffer(np.float64)
        self.symmetric = True
        self.l2 = config.l2_regularization
        self.min_leaf_weight = config.min_samples_leaf

    cdef void place_unseen_missing(self, Split* split) noexcept nogil:
        """With no missing value to learn from, treat one as a typical value."""
        cdef Py_ssize_t typical = self.typical_bin[split.feature]
        if split.rule == BY_CATEGORY:
            put_in_mask(split.mask, MISSING_BIN, in_mask(split.mask, typical))
        else:
            split.rule = MISSING_RIGHT if typical > split.bin else MISSING_LEFT

    cdef void set_ridge(self, int64_t bag_hessian, double subsample) noexcept nogil:
        # The last term keeps empty leaves from dividing by zero.
        self.ridge = self.l2 * bag_hessian / (subsample * self.rows.subset_weight[0]) + 1.0

    cdef double newton_value(self, GradientPair sums) noexcept nogil:
        cdef double step = sums.neg_gradient / (sums.hessian + self.ridge)
        return clip(step, -1.0, 1.0) * self.loss.newton_share

    cdef void set_children(
        self, Node parent, int constraint, const GradientPair* sums, Node* children
    ) noexcept nogil:
        """Give values and limits to two children whose weights are set."""
        cdef Py_ssize_t side
        cdef double middle
        for side in range(2):
            children[side].low, children[side].high = parent.low, parent.high
            children[side].value = parent.value
            if children[side].weight > 0 and children[side].weight >= self.min_leaf_weight:
                children[side].value = clip(self.newton_value(sums[side]), parent.low, parent.high)
        if constraint == 0:
            return
        if constraint * (children[1].value - children[0].value) < 0:
            children[0].value = children[1].value = parent.value
        middle = 0.5 * (children[0].value + children[1].value)
        children[constraint < 0].high = children[constraint > 0].low = middle

    cdef void weigh_leaves(self, int64_t* totals, Py_ssize_t n_leaves) noexcept nogil:
        """This worker's weight in the bag, by leaf, in fixed point."""
        cdef const uint16_t* leaf = &self.leaf[0]
        cdef const uint8_t* in_bag = &self.rows.in_bag[0]
        cdef const double* weight = self.rows.weight
        cdef double scale = self.rows.weight_sum_scale
        cdef int64_t both = 0, right = 0, one
        cdef uint32_t count = 0, right_count = 0
        cdef Py_ssize_t i, n = self.rows.n_train
        memset(totals, 0, n_leaves * sizeof(int64_t))
        if n_leaves != 2:
            for i in range(n):
                totals[leaf[i]] += weighted(scale, weight, i) & -<int64_t>in_bag[i]
            return
        # Sums that stay in registers vectorise.
        if weight == NULL:
            for i in range(n):
                count += in_bag[i]
                right_count += in_bag[i] & leaf[i]
            both, right = count * to_fixed(scale), right_count * to_fixed(scale)
        else:
            for i in range(n):
                one = weighted(scale, weight, i) & -<int64_t>in_bag[i]
                both += one
                right += one & -<int64_t>leaf[i]
        totals[0], totals[1] = both - right, right

    cdef int sum_leaf_weights(self, Py_ssize_t n_leaves) except -1 nogil:
        cdef Py_ssize_t leaf
        self.weigh_leaves(&self.fixed_weights[0], n_leaves)
        self.comm.allreduce_sum(&self.fixed_weights[0], n_leaves)
        for leaf in range(n_leaves):
            self.leaf_weights[leaf] = self.fixed_weights[leaf] / self.rows.weight_sum_scale
        return 0

    cdef int finish(self, const Split* splits, int32_t n_splits, Term* term) except -1 nogil:
        """Shrink the leaves, record the tree and describe it to the loss."""
        cdef Py_ssize_t n_leaves = 1 << n_splits if self.symmetric else n_splits + 1, leaf
        term[0] = Term(&self.leaf[0], &self.leaf_values[0], n_leaves, NULL, 0.0)
        for leaf in range(n_leaves):
            self.leaf_values[leaf] = on_grid(self.learning_rate * self.leaf_values[leaf])
            term.magnitude = max(term.magnitude, fabs(self.leaf_values[leaf]))
        self.sizes.append(&n_splits, 1)
        self.splits.append(splits, n_splits)
        self.values.append(&self.leaf_values[0], n_leaves)
        return self.weights.append(&self.leaf_weights[0], n_leaves)

    def take_terms(self):
        return TreeRecords(
            self.sizes.take(), self.symmetric, self.splits.take(), self.values.take(),
            self.weights.take(), self.gains.take().reshape(-1, 2),
        )
