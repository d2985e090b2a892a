# Deep, randomised trees: each node splits on the best of a few features drawn at random. Large
# nodes search every cut of each; small ones try one random cut of each, which is both cheaper and
# smoother. Nodes are grown one at a time, so this learner works alone.

cdef enum:
    PAIR_TRIES = 4     # draws of a second row that differs from the first
    CANDIDATES = 6     # features that a node tries
    SEARCH_ROWS = 100  # a node with fewer tries random cuts
    FINEST_SPLIT = 128  # a node with under 1 / this of the weight is a leaf


cdef inline void find_sides(
    const Split* split, const uint8_t* bins, const Pick* picks, Py_ssize_t n, uint8_t* sides
) noexcept nogil:
    cdef uint8_t wrap = split.rule == MISSING_RIGHT, first_right = split.bin + 1 - wrap
    cdef Py_ssize_t i
    if split.rule == BY_CATEGORY:
        for i in range(n):
            sides[i] = in_mask(split.mask, bins[picks[i].row])
    else:
        for i in range(n):
            sides[i] = <uint8_t>(bins[picks[i].row] - wrap) >= first_right


cdef inline Pair sum_left(const Pick* picks, Py_ssize_t n, const uint8_t* sides) noexcept nogil:
    cdef int64_t pull = 0, curve = 0
    cdef Py_ssize_t i
    for i in range(n):
        pull += picks[i].sums.pull & (<int64_t>sides[i] - 1)
        curve += picks[i].sums.curve & (<int64_t>sides[i] - 1)
    return Pair(pull, curve)


cdef inline Py_ssize_t partition(
    const Pick* picks, Py_ssize_t n, const uint8_t* sides, Pick* parted
) noexcept nogil:
    """Copy the picks that go left to the front and the others to the back; count the first."""
    cdef Py_ssize_t left = 0, i, side
    for i in range(n):
        side = sides[i]
        parted[left + ((n - 1 - i) & -side)] = picks[i]
        left += 1 - side
    return left


cdef struct Span:
    Pick* picks
    Pick* spare  # as many, in the other buffer
    Py_ssize_t n


@cython.final
cdef class DeepTreeLearner(HistogramLearner):
    cdef Pick[::1] picks, spare
    cdef uint8_t[::1] sides
    cdef Split[::1] tree
    cdef Py_ssize_t n_splits, n_leaves, n_candidates
    cdef double min_split_weight
    cdef Pair histograms[4][260]  # padded, so that the four do not compete for cache sets

    def __init__(self, Loss loss, columns, layout, settings):
        HistogramLearner.__init__(self, loss, columns, layout, settings)
        self.symmetric = False
        self.n_candidates = min(self.n_active, CANDIDATES)
        self.n_active = self.usable.shape[0]
        self.min_split_weight = max(
            2 * self.min_leaf_weight,
            self.subsample * self.rows.part_weight[0] / FINEST_SPLIT,
        )
        self.picks = np.zeros(self.rows.n + 2, PICK)
        self.spare = np.zeros(self.rows.n + 2, PICK)
        self.sides = np.zeros(self.rows.n + 1, np.uint8)
        self.tree = np.zeros(MAX_LEAVES, SPLIT)

    cdef int grow(self, Term* term) except -1 nogil:
        cdef Pick* picks = &self.picks[0]
        cdef Pick* spare = &self.spare[0]
        cdef Py_ssize_t n = self.rows.n, i
        memset(&self.sides[0], 1, n)
        for i in range(self.rows.n_train):
            spare[i].sums = Pair(self.rows.pull[i], self.rows.curve[i])
            self.sides[i] = 1 - self.rows.in_bag[i]
        for i in range(n):
            spare[i].row = i
        cdef Span bag = Span(picks, spare, partition(spare, n, &self.sides[0], picks))
        cdef Span rest = Span(picks + bag.n, spare + bag.n, n - bag.n)
        cdef Pair total = self.rows.total
        self.set_scales(total.curve)
        self.n_splits = self.n_leaves = 0
        self.grow_node(bag, rest, total, Node(0.0, self.weigh(bag), -INFINITY, INFINITY), 0)
        return self.finish(&self.tree[0], self.n_splits, term)

    cdef double weigh(self, Span span) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t i
        if self.rows.weight == NULL:
            return span.n
        for i in range(span.n):
            total += self.rows.weight[span.picks[i].row]
        return total

    cdef int32_t grow_node(
        self, Span bag, Span rest, Pair total, Node node, Py_ssize_t depth
    ) except 1000000 nogil:
        """Returns the number of the node's split, or ~leaf."""
        cdef Split split = no_split()
        if bag.n > 10000:
            self.team.poll()
        if (
            depth < self.max_depth and bag.n > 1 and node.weight >= self.min_split_weight
            and self.n_splits < MAX_LEAVES - 1
        ):
            if bag.n >= SEARCH_ROWS:
                self.search_cuts(bag, total, &split)
            else:
                self.try_random_cuts(bag, total, &split)
        if split.feature < 0:
            return self.make_leaf(bag, rest, node)
        cdef Span bags[2]
        cdef Span rests[2]
        cdef Pair sums[2]
        cdef Node children[2]
        cdef Py_ssize_t number = self.n_splits
        self.divide(&split, rest, rests)
        self.divide(&split, bag, bags)
        sums[0] = sum_left(bag.picks, bag.n, &self.sides[0])
        sums[1] = minus(total, sums[0])
        children[0].weight = self.weigh(bags[0])
        children[1].weight = node.weight - children[0].weight
        self.set_children(node, self.direction[split.feature], sums, children)
        self.n_splits += 1
        split.left = self.grow_node(bags[0], rests[0], sums[0], children[0], depth + 1)
        split.right = self.grow_node(bags[1], rests[1], sums[1], children[1], depth + 1)
        self.tree[number] = split
        return number

    cdef void divide(self, const Split* split, Span span, Span* halves) noexcept nogil:
        find_sides(split, &self.bins[split.feature, 0], span.picks, span.n, &self.sides[0])
        cdef Py_ssize_t n_left = partition(span.picks, span.n, &self.sides[0], span.spare)
        halves[0] = Span(span.spare, span.picks, n_left)
        halves[1] = Span(span.spare + n_left, span.picks + n_left, span.n - n_left)

    cdef int32_t make_leaf(self, Span bag, Span rest, Node node) noexcept nogil:
        cdef Py_ssize_t leaf = self.n_leaves, i
        self.n_leaves += 1
        self.leaf_values[leaf], self.leaf_weights[leaf] = node.value, node.weight
        for i in range(bag.n):
            self.leaf[bag.picks[i].row] = leaf
        for i in range(rest.n):
            self.leaf[rest.picks[i].row] = leaf
        return ~leaf

    cdef Py_ssize_t draw_feature(self, Py_ssize_t drawn) noexcept nogil:
        """One step of a shuffle of the features."""
        cdef Py_ssize_t j = drawn + draw_below(&self.stream, self.n_active - drawn)
        self.active[drawn], self.active[j] = self.active[j], self.active[drawn]
        return self.active[drawn]

    cdef void search_cuts(self, Span bag, Pair total, Split* best) noexcept nogil:
        cdef const uint8_t* columns[4]
        cdef Pair* histograms[4]
        cdef Py_ssize_t j, k, n, feature
        cdef double gain = 0
        cdef Scan scan
        for j in range(0, self.n_candidates, 4):
            n = min(4, self.n_candidates - j)
            for k in range(n):
                feature = self.draw_feature(j + k)
                columns[k], histograms[k] = &self.bins[feature, 0], self.histograms[k]
                memset(histograms[k], 0, self.n_bins[feature] * sizeof(Pair))
            fill_pairs(columns, histograms, n, bag.picks, bag.n)
            for k in range(n):
                feature = self.active[j + k]
                scan = Scan(histograms[k], 0, self.n_bins[feature], &total, 1, 0.0, 0)
                if self.try_feature(feature, scan, best, &gain) and not has_missing(&scan):
                    self.place_unseen_missing(best)

    cdef void try_random_cuts(self, Span bag, Pair total, Split* best) noexcept nogil:
        cdef Py_ssize_t tried = 0, j, feature
        cdef double gain, best_gain = -INFINITY
        cdef Split split = no_split()
        cdef Pair left
        for j in range(min(self.n_active, 4 * self.n_candidates)):
            feature = self.draw_feature(j)
            if not self.draw_split(feature, bag, &split):
                continue
            find_sides(&split, &self.bins[feature, 0], bag.picks, bag.n, &self.sides[0])
            left = sum_left(bag.picks, bag.n, &self.sides[0])
            gain = split_gain(left.pull, left.curve, total, self.ridge, self.direction[feature])
            if gain > best_gain and gain != 0:
                best_gain, best[0] = gain, split
            tried += 1
            if tried == self.n_candidates:
                return

    cdef bint draw_split(self, Py_ssize_t feature, Span bag, Split* split) noexcept nogil:
        """A split that parts two rows drawn at random."""
        cdef const uint8_t* bins = &self.bins[feature, 0]
        cdef Py_ssize_t one = bins[bag.picks[draw_below(&self.stream, bag.n)].row], other = one, j
        cdef uint64_t bits = 0
        for j in range(PAIR_TRIES):
            other = bins[bag.picks[draw_below(&self.stream, bag.n)].row]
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


LEARNERS.update(deep_tree=DeepTreeLearner)
