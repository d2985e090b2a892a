# Latent factors between two columns of levels, by variational Bayes:
#     target = b[level] + b[other] + sum over factors of U[level] * V[other] + noise.
# As in the ridge, FITS fits lie side by side. Each runs on one thread in the order of its rows, so
# its bits never depend on the threads.
#
# Takes from
#   base/constants: BLOCK
#   base/allreduce: Communicator
#   learners/design: FITS

cdef enum:
    POLL_EVERY_LEVELS = 256


def sweep_levels(
    rows, const float[:, :, ::1] other_means, const float[:, :, ::1] other_variances,
    const float[:, :, ::1] prior_means, const float[:, ::1] prior_precisions,
    const float[::1] noise_precisions, float[:, :, ::1] means, float[:, :, ::1] variances,
    Communicator comm not None,
):
    """Update one side's means and variances, a coordinate at a time, with the other side fixed.

    Tables have the shape (levels, coordinates, FITS), and coordinate 0 is the level's own b. With q
    and v the other side's means and variances, and r the residuals without a coordinate, it gets
        precision = noise_precision * sum of w * (q**2 + v) + prior_precision
        mean = (noise_precision * sum of w * q * r + prior_precision * prior_mean) / precision.
    `rows` are sorted by level: where each level starts, and each row's other level, target, weight
    and byte of fits. Returns each fit's expected sum of weighted squared residuals.
    """
    cdef const Py_ssize_t[::1] starts = rows[0]
    cdef const int32_t[::1] others = rows[1]
    cdef const float[::1] targets = rows[2], weights = rows[3]
    cdef const uint8_t[::1] fits = rows[4]
    cdef float[:, :, ::1] scratch = np.zeros((np.diff(starts).max() + 1, 2, FITS), np.float32)
    cdef float[:, ::1] in_fit = (np.arange(256)[:, None] >> np.arange(FITS) & 1).astype(np.float32)
    cdef double[::1] errors = np.zeros(FITS)
    cdef float ones[FITS]
    cdef float zeros[FITS]
    cdef float total[FITS]
    cdef float sum_qr[FITS]
    cdef float sum_qq[FITS]
    cdef float sum_v[FITS]
    cdef float step[FITS]
    cdef const float* q
    cdef const float* v
    cdef float* mean
    cdef float* r
    cdef float* w
    cdef float precision, new
    cdef Py_ssize_t n_coordinates = means.shape[1], level, first, n, i, c, k
    for k in range(FITS):
        ones[k], zeros[k] = 1, 0
    with nogil:
        for level in range(means.shape[0]):
            if level % POLL_EVERY_LEVELS == 0:
                comm.poll()
            first, n = starts[level], starts[level + 1] - starts[level]
            mean = &means[level, 0, 0]
            for i in range(n):
                q = &other_means[others[first + i], 0, 0]
                for k in range(FITS):
                    total[k] = targets[first + i] - mean[k] - q[k]
                for c in range(1, n_coordinates):
                    for k in range(FITS):
                        total[k] -= mean[c * FITS + k] * q[c * FITS + k]
                for k in range(FITS):
                    step[k] = weights[first + i] * in_fit[fits[first + i], k]
                memcpy(&scratch[i, 0, 0], total, sizeof(total))
                memcpy(&scratch[i, 1, 0], step, sizeof(step))
            for c in range(n_coordinates):
                for k in range(FITS):
                    sum_qr[k] = sum_qq[k] = sum_v[k] = 0
                for i in range(n):
                    r, w = &scratch[i, 0, 0], &scratch[i, 1, 0]
                    q = &other_means[others[first + i], c, 0] if c else ones
                    v = &other_variances[others[first + i], c, 0]
                    add_moments(w, r, q, v, sum_qr, sum_qq, sum_v)
                for k in range(FITS):
                    if c == 0:  # the other side's b is added, and does not multiply this one
                        errors[k] += sum_v[k]
                        sum_v[k] = 0
                    precision = noise_precisions[k] * (sum_qq[k] + sum_v[k]) + prior_precisions[c, k]
                    new = noise_precisions[k] * (sum_qr[k] + sum_qq[k] * mean[c * FITS + k])
                    new = (new + prior_precisions[c, k] * prior_means[level, c, k]) / precision
                    step[k] = new - mean[c * FITS + k]
                    mean[c * FITS + k], variances[level, c, k] = new, 1 / precision
                    errors[k] += new * new * sum_v[k] + (sum_qq[k] + sum_v[k]) / precision
                for i in range(n):
                    q = &other_means[others[first + i], c, 0] if c else ones
                    for k in range(FITS):
                        total[k] = scratch[i, 0, k] - step[k] * q[k]
                    memcpy(&scratch[i, 0, 0], total, sizeof(total))
            for k in range(FITS):
                sum_qr[k] = sum_qq[k] = sum_v[k] = 0
            for i in range(n):
                r, w = &scratch[i, 0, 0], &scratch[i, 1, 0]
                add_moments(w, r, r, zeros, sum_qr, sum_qq, sum_v)
            for k in range(FITS):
                errors[k] += sum_qq[k]
    return np.asarray(errors)


cdef inline void add_moments(
    const float* w, const float* r, const float* q, const float* v, float* sum_qr, float* sum_qq,
    float* sum_v,
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(FITS):
        sum_qr[k] += w[k] * q[k] * r[k]
        sum_qq[k] += w[k] * q[k] * q[k]
        sum_v[k] += w[k] * v[k]


def sum_neighbours(
    const Py_ssize_t[::1] starts, const int32_t[::1] others, const float[:, ::1] table
):
    """For each level, the sum of the table's rows at the other levels of its rows."""
    cdef float[:, ::1] sums = np.zeros((starts.shape[0] - 1, table.shape[1]), np.float32)
    cdef Py_ssize_t level, i
    with nogil:
        for level in range(sums.shape[0]):
            for i in range(starts[level], starts[level + 1]):
                add_multiple(&sums[level, 0], 1, &table[others[i], 0], table.shape[1])
    return np.asarray(sums)


def multiply(const float[:, :] left, const float[:, ::1] right):
    """A matrix product that is summed in one order on every processor, as BLAS's is not."""
    cdef float[:, ::1] product = np.zeros((left.shape[0], right.shape[1]), np.float32)
    cdef Py_ssize_t i, j, first
    with nogil:
        for first from 0 <= first < left.shape[1] by BLOCK:
            for i in range(left.shape[0]):
                for j in range(first, min(first + BLOCK, left.shape[1])):
                    add_multiple(&product[i, 0], left[i, j], &right[j, 0], right.shape[1])
    return np.asarray(product)


cdef inline void add_multiple(float* total, float x, const float* row, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        total[k] += x * row[k]
