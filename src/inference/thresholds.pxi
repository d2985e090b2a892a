# The thresholds of least cost, by dynamic programming.
#
# Takes nothing.


def cheapest_ranks(
    const Py_ssize_t[::1] group_starts, const int32_t[::1] ranks, const double[::1] weights,
    const double[:, ::1] cost,
):
    """For each threshold, how many groups lie below it when the total cost is least.

    The rows are sorted by score, and a group is a run of equal scores. cost[true, predicted] is
    finite. Among equally cheap answers, the one that gives the lowest ranks is returned.
    """
    cdef Py_ssize_t n_groups = group_starts.shape[0] - 1, n_ranks = cost.shape[0]
    cdef Py_ssize_t n_words = (n_ranks + 63) // 64, group, row, k
    # least[k] is the least cost so far that uses no rank above k. A set bit says that it gives
    # this group the rank k itself.
    cdef double[::1] least = np.zeros(n_ranks)
    cdef uint64_t[:, ::1] takes = np.zeros((n_groups, n_words), np.uint64)
    cdef Py_ssize_t[::1] below = np.zeros(n_ranks - 1, np.intp)
    cdef const double* costs
    cdef double weight, lowest
    cdef uint64_t bits
    with nogil:
        for group in range(n_groups):
            for row in range(group_starts[group], group_starts[group + 1]):
                costs, weight = &cost[ranks[row], 0], weights[row]
                for k in range(n_ranks):
                    least[k] += weight * costs[k]
            lowest, bits = least[0], 1
            for k in range(1, n_ranks):
                if k % 64 == 0:
                    takes[group, k // 64 - 1], bits = bits, 0
                bits |= <uint64_t>(least[k] < lowest) << (k % 64)
                lowest = least[k] if least[k] < lowest else lowest
                least[k] = lowest
            takes[group, n_words - 1] = bits
        k = n_ranks - 1
        for group in range(n_groups - 1, -1, -1):
            while not (takes[group, k // 64] >> (k % 64)) & 1:
                k -= 1
                below[k] = group + 1
    return np.asarray(below)
