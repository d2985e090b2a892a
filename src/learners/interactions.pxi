# Which columns may appear together in one term, or on one path from a tree's root to a leaf.
#
# Takes from
#   base/constants: MAX_PATH


@cython.final
cdef class Interactions:
    """Follows a path as columns join it. Each step has its own state, so a tree can back up.

    A path's columns must all lie in one group, and may stem from at most `most_features` features.
    """

    cdef const int32_t[::1] feature_of  # each column
    cdef const uint8_t[:, ::1] groups   # by column, then by group: whether it is a member
    cdef Py_ssize_t most_features       # 1 or 2; or 0 for any number
    cdef uint8_t[:, ::1] open_groups    # by step: those that hold the whole path so far
    cdef int32_t features[MAX_PATH + 1][2]  # by step: the path's first two, or -1

    def __init__(self, feature_of, groups, Py_ssize_t most_features):
        self.feature_of, self.groups, self.most_features = feature_of, groups, most_features
        self.open_groups = np.ones((MAX_PATH + 1, self.groups.shape[1]), np.uint8)
        self.features[0][0] = self.features[0][1] = -1

    cdef bint allows(self, Py_ssize_t step, Py_ssize_t column) noexcept nogil:
        cdef const int32_t* taken = self.features[step]
        cdef Py_ssize_t group
        if self.most_features and taken[self.most_features - 1] >= 0:
            if self.feature_of[column] != taken[0] and self.feature_of[column] != taken[1]:
                return False
        for group in range(self.groups.shape[1]):
            if self.open_groups[step, group] & self.groups[column, group]:
                return True
        return False

    cdef void take(self, Py_ssize_t step, Py_ssize_t column, Py_ssize_t next_step) noexcept nogil:
        cdef int32_t first = self.features[step][0], second = self.features[step][1]
        cdef Py_ssize_t group
        if first < 0:
            first = self.feature_of[column]
        elif second < 0 and self.feature_of[column] != first:
            second = self.feature_of[column]
        self.features[next_step][0], self.features[next_step][1] = first, second
        for group in range(self.groups.shape[1]):
            self.open_groups[next_step, group] = (
                self.open_groups[step, group] & self.groups[column, group]
            )
