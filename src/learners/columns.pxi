# The encoded features that a learner reads: one column after another, each over a worker's rows.
#
# Takes nothing.


cdef class Columns:
    cdef const int32_t[::1] constraint  # of each column: 1 or -1 if it is monotonic, else 0
    cdef const int32_t[::1] usable      # the numbers of the columns that vary
    cdef const int32_t[::1] stored      # each column's place in its matrix, which folds may share
    cdef tuple interaction_rules        # the arguments of Interactions, or None

    def __init__(self, const int32_t[::1] constraint not None, const int32_t[::1] usable not None):
        self.constraint, self.usable = constraint, usable
        self.stored = np.arange(constraint.shape[0], dtype=np.int32)

    def store_at(self, const int32_t[::1] places not None):
        self.stored = places

    def limit_interactions(self, feature_of, groups, most_features):
        self.interaction_rules = feature_of, groups, most_features


@cython.final
cdef class BinnedColumns(Columns):
    """For stumps and trees. Only exact stumps can read bins of four bytes."""

    cdef const uint8_t[:, ::1] narrow_bins
    cdef const uint32_t[:, ::1] wide_bins
    cdef bint is_wide
    cdef const Py_ssize_t[::1] n_bins       # of each column, the missing bin included
    cdef const Py_ssize_t[::1] typical_bin  # of its median, or its commonest category
    cdef const uint8_t[::1] categorical

    def __init__(
        self, bins, const int32_t[::1] constraint, const int32_t[::1] usable,
        const Py_ssize_t[::1] n_bins not None, const Py_ssize_t[::1] typical_bin not None,
        const uint8_t[::1] categorical not None,
    ):
        Columns.__init__(self, constraint, usable)
        self.is_wide = bins.itemsize > 1
        if self.is_wide:
            self.wide_bins = bins
        else:
            self.narrow_bins = bins
        self.n_bins, self.typical_bin, self.categorical = n_bins, typical_bin, categorical


@cython.final
cdef class ScaledColumns(Columns):
    """For perceptrons and sigmoids: standardised inputs, in steps of 1 / INPUT_GRID."""

    cdef const float[:, ::1] z

    def __init__(
        self, const float[:, ::1] z not None, const int32_t[::1] constraint, const int32_t[::1] usable
    ):
        Columns.__init__(self, constraint, usable)
        self.z = z
