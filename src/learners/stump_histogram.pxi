# Filling the histograms of a stump's search, which hold the negative gradient alone.
#
# Takes from
#   base/constants: BYTE_BINS, MISSING_BIN
#   base/common: bin_code

cdef enum:
    LONG_FILL = 4096  # rows, from which it pays to fill four histograms on the stack


cdef void fill_four(
    const bin_code** columns, int64_t** histograms, const int64_t* neg_gradient, Py_ssize_t n
) noexcept nogil:
    """Four columns share each load of a gradient."""
    cdef const bin_code* a = columns[0]
    cdef const bin_code* b = columns[1]
    cdef const bin_code* c = columns[2]
    cdef const bin_code* d = columns[3]
    cdef int64_t* by_a = histograms[0]
    cdef int64_t* by_b = histograms[1]
    cdef int64_t* by_c = histograms[2]
    cdef int64_t* by_d = histograms[3]
    cdef int64_t value, next_value
    cdef Py_ssize_t i
    for i from 0 <= i < n - 1 by 2:  # two rows a turn halve the loop's own cost
        value, next_value = neg_gradient[i], neg_gradient[i + 1]
        by_a[a[i]] += value
        by_b[b[i]] += value
        by_c[c[i]] += value
        by_d[d[i]] += value
        by_a[a[i + 1]] += next_value
        by_b[b[i + 1]] += next_value
        by_c[c[i + 1]] += next_value
        by_d[d[i + 1]] += next_value
    if n % 2:
        for i in range(4):
            histograms[i][columns[i][n - 1]] += neg_gradient[n - 1]


cdef void fill_four_long(
    const uint8_t** columns, int64_t** histograms, const Py_ssize_t* n_bins,
    const int64_t* neg_gradient, Py_ssize_t n,
) noexcept nogil:
    """The stack needs no pointers, which leaves the registers to read the bins a row ahead. Then no
    store waits for its address. Each column must have a spare bin after its n."""
    cdef const uint8_t* a = columns[0]
    cdef const uint8_t* b = columns[1]
    cdef const uint8_t* c = columns[2]
    cdef const uint8_t* d = columns[3]
    cdef size_t at_a = a[0], at_b = b[0], at_c = c[0], at_d = d[0]
    cdef int64_t sums[4][BYTE_BINS]
    cdef int64_t value
    cdef Py_ssize_t i, k
    memset(sums, 0, sizeof(sums))
    for i in range(n):
        value = neg_gradient[i]
        sums[0][at_a] += value
        sums[1][at_b] += value
        sums[2][at_c] += value
        sums[3][at_d] += value
        at_a, at_b, at_c, at_d = a[i + 1], b[i + 1], c[i + 1], d[i + 1]
    for k in range(4):
        for i in range(n_bins[k]):
            histograms[k][i] += sums[k][i]


cdef void fill_two_values(
    const bin_code* bins, int64_t* histogram, const int64_t* neg_gradient, Py_ssize_t n
) noexcept nogil:
    """In registers: in memory, nearly every addition would wait for the one before."""
    cdef int64_t total = 0, low = 0, high = 0
    cdef Py_ssize_t i
    for i in range(n):
        total += neg_gradient[i]
        low += neg_gradient[i] & -(<int64_t>bins[i] & 1)
        high += neg_gradient[i] & -<int64_t>(<uint64_t>bins[i] >> 1)
    histogram[MISSING_BIN] += total - low - high
    histogram[1] += low
    histogram[2] += high


cdef void fill_histograms(
    const bin_code* bins, Py_ssize_t stride, const int32_t* stored, const int32_t* features,
    Py_ssize_t n_features, const Py_ssize_t* n_bins, const int64_t* neg_gradient, Py_ssize_t n,
    int64_t* histogram,
) noexcept nogil:
    """Add n rows to the features' histograms, which follow one another."""
    cdef const bin_code* columns[4]
    cdef int64_t* histograms[4]
    cdef Py_ssize_t sizes[4]
    cdef const bin_code* column
    cdef Py_ssize_t waiting = 0, i, j
    for j in range(n_features):
        columns[waiting], histograms[waiting] = bins + stored[features[j]] * stride, histogram
        sizes[waiting] = n_bins[features[j]]
        if n_bins[features[j]] == 3:
            fill_two_values(columns[waiting], histogram, neg_gradient, n)
        else:
            waiting += 1
        histogram += n_bins[features[j]]
        if waiting < 4:
            continue
        if sizeof(bin_code) == 1 and n >= LONG_FILL:
            fill_four_long(<const uint8_t**>columns, histograms, sizes, neg_gradient, n)
        else:
            fill_four(columns, histograms, neg_gradient, n)
        waiting = 0
    for j in range(waiting):
        column, histogram = columns[j], histograms[j]
        for i in range(n):
            histogram[column[i]] += neg_gradient[i]
