# Shapley values of trees, with absent features averaged out by training weight (Lundberg's
# path-dependent TreeSHAP). A leaf's share for a feature is an integral of a polynomial over [0, 1]:
# the product over the other features on its path of (t * follows + (1 - t) * fraction). Gauss-
# Legendre points give it exactly, and let a subtree's leaves be added up before they are shared out.
#
# Takes from
#   base/constants: MAX_DEPTH, MAX_LEAVES, MAX_PATH
#   base/allreduce: Communicator
#   inference/predict: Test, passes

cdef enum:
    MAX_POINTS = MAX_PATH // 2  # m points integrate a polynomial of degree 2m - 1


cdef struct Branch:
    # A node of one tree, unfolded. Children come after their parents.
    Py_ssize_t test  # -1 at a leaf
    Py_ssize_t left, right
    double weight
    double mean


@cython.final
cdef class Explainer:
    """Shares out trees among their features. It holds scratch space, so each thread needs one."""

    cdef const Test[::1] tests  # their `slot` is a feature
    cdef const uint8_t[::1] masks, symmetric
    cdef const Py_ssize_t[::1] test_starts, leaf_starts
    cdef const double[::1] leaves, weights
    cdef Branch branches[2 * MAX_LEAVES]
    cdef Py_ssize_t n_branches, depth, n_points
    cdef const double* points
    cdef const double* point_weights
    cdef double[::1] follows, fraction  # of each feature, along the present path
    cdef double[::1] by_feature
    cdef double[:, ::1] by_leaf
    cdef uint8_t is_known[MAX_LEAVES]

    def __init__(self, trees, weights):
        (
            self.tests, self.masks, self.symmetric, self.test_starts, self.leaf_starts, self.leaves
        ) = trees
        self.weights = weights

    cdef void unfold(self, Py_ssize_t tree) noexcept nogil:
        self.n_branches = self.depth = 0
        cdef bint has_tests = self.test_starts[tree + 1] > self.test_starts[tree]
        self.unfold_from(tree, 0 if has_tests else -1, 0, 0)

    cdef Py_ssize_t unfold_from(
        self, Py_ssize_t tree, Py_ssize_t at, Py_ssize_t path, Py_ssize_t depth
    ) noexcept nogil:
        """`at` is a test or ~leaf, and `path` the sides taken to it in a symmetric tree."""
        cdef Py_ssize_t number = self.n_branches, leaf, left, right, test
        self.n_branches += 1
        self.depth = max(self.depth, depth)
        if at < 0:
            leaf = self.leaf_starts[tree] + ~at
            self.branches[number] = Branch(-1, 0, 0, self.weights[leaf], self.leaves[leaf])
            return number
        test = self.test_starts[tree] + at
        if not self.symmetric[tree]:
            left, right = self.tests[test].left, self.tests[test].right
        elif test + 1 < self.test_starts[tree + 1]:
            left, right, path = at + 1, at + 1, 2 * path
        else:
            left, right = ~(2 * path), ~(2 * path + 1)
        left = self.unfold_from(tree, left, path, depth + 1)
        right = self.unfold_from(tree, right, path + self.symmetric[tree], depth + 1)
        cdef Branch* branch = &self.branches[number]
        branch[0] = Branch(
            test, left, right, self.branches[left].weight + self.branches[right].weight, 0.0
        )
        branch.mean = (
            self.share(branch, left) * self.branches[left].mean
            + self.share(branch, right) * self.branches[right].mean
        )
        return number

    cdef double share(self, const Branch* parent, Py_ssize_t child) noexcept nogil:
        return self.branches[child].weight / parent.weight if parent.weight > 0 else 0.5

    def nodes(self, Py_ssize_t tree):
        """One tree, root first: each node's test (-1 at a leaf), children and mean value."""
        self.unfold(tree)
        return [
            (branch.test, branch.left, branch.right, branch.mean)
            for branch in self.branches[:self.n_branches]
        ]

    def add_variances(self, double[::1] by_feature):
        """Split the variance of each tree over its training rows among the features that it tests."""
        cdef Py_ssize_t tree, number
        cdef const Branch* branch
        cdef double gap
        with nogil:
            for tree in range(self.symmetric.shape[0]):
                self.unfold(tree)
                for number in range(self.n_branches):
                    branch = &self.branches[number]
                    if branch.test >= 0 and branch.weight > 0:
                        gap = self.branches[branch.left].mean - self.branches[branch.right].mean
                        by_feature[self.tests[branch.test].slot] += (
                            gap * gap * self.share(branch, branch.left)
                            * self.branches[branch.right].weight / self.branches[0].weight
                        )

    def add_contributions(
        self, const double[:, ::1] x, double[:, ::1] shares, const double[:, :, ::1] quadrature,
        Communicator comm not None,
    ):
        """quadrature[m - 1] holds the points and the weights of the m-point rule."""
        cdef Py_ssize_t n_features = x.shape[1], tree, row
        self.follows, self.fraction = np.ones(n_features), np.ones(n_features)
        self.by_feature, self.by_leaf = np.zeros(n_features), np.empty((MAX_LEAVES, MAX_DEPTH))
        with nogil:
            for tree in range(self.symmetric.shape[0]):
                comm.poll()
                self.unfold(tree)
                self.n_points = max((min(self.depth, n_features) + 1) // 2, 1)
                self.points = &quadrature[self.n_points - 1, 0, 0]
                self.point_weights = &quadrature[self.n_points - 1, 1, 0]
                memset(self.is_known, 0, sizeof(self.is_known))
                for row in range(x.shape[0]):
                    shares[row, n_features] += self.branches[0].mean
                    if self.symmetric[tree]:
                        self.recall(&self.tests[self.test_starts[tree]], &x[row, 0], &shares[row, 0])
                    else:
                        self.explain(&x[row, 0], &shares[row, 0])

    cdef void recall(self, const Test* tests, const double* x, double* shares) noexcept nogil:
        """In a symmetric tree, all the rows of one leaf have the same shares."""
        cdef Py_ssize_t leaf = 0, level
        for level in range(self.depth):
            leaf = 2 * leaf + passes(tests + level, &self.masks[0], x[tests[level].slot])
        if not self.is_known[leaf]:
            self.is_known[leaf] = True
            self.explain(x, &self.by_feature[0])
            for level in range(self.depth):
                self.by_leaf[leaf, level] = self.by_feature[tests[level].slot]
                self.by_feature[tests[level].slot] = 0
        for level in range(self.depth):
            shares[tests[level].slot] += self.by_leaf[leaf, level]

    cdef void explain(self, const double* x, double* shares) noexcept nogil:
        cdef double product[MAX_POINTS]
        cdef double total[MAX_POINTS]
        cdef Py_ssize_t k
        for k in range(self.n_points):
            product[k] = 1
        self.visit(0, x, shares, product, total)

    cdef void visit(
        self, Py_ssize_t number, const double* x, double* shares, const double* product,
        double* total,
    ) noexcept nogil:
        """Set `total` to the sum over the leaves below of value * product, at each point."""
        cdef const Branch* branch = &self.branches[number]
        cdef Py_ssize_t k, side, child
        for k in range(self.n_points):
            total[k] = branch.mean * product[k] if branch.test < 0 else 0.0
        if branch.test < 0:
            return
        cdef const Test* test = &self.tests[branch.test]
        cdef Py_ssize_t feature = test.slot
        cdef Py_ssize_t taken = passes(test, &self.masks[0], x[feature])
        cdef double followed = self.follows[feature], had = self.fraction[feature]
        cdef double follows, fraction, t
        cdef double before[MAX_POINTS]
        cdef double after[MAX_POINTS]
        cdef double extended[MAX_POINTS]
        cdef double below[MAX_POINTS]
        for side in range(2):
            child = branch.right if side else branch.left
            follows, fraction = followed * (side == taken), had * self.share(branch, child)
            if follows == 0 and fraction < 1e-200:
                continue
            self.follows[feature], self.fraction[feature] = follows, fraction
            for k in range(self.n_points):
                t = self.points[k]
                before[k] = t * followed + (1 - t) * had
                after[k] = t * follows + (1 - t) * fraction
                extended[k] = product[k] * (after[k] / before[k])
            self.visit(child, x, shares, extended, below)
            for k in range(self.n_points):
                # The second term takes back what an earlier test of this feature will count.
                shares[feature] += self.point_weights[k] * below[k] * (
                    (follows - fraction) / after[k] - (followed - had) / before[k]
                )
                total[k] += below[k]
        self.follows[feature], self.fraction[feature] = followed, had
