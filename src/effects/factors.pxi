# Latent factors between two columns of levels, by variational Bayes:
#     target = b[level] + b[other] + sum over factors of U[level] * V[other] + noise.
# As in the ridge, FITS fits lie side by side. Each runs on one thread in the order of its rows, so
# its bits never depend on the threads.
#
# Takes from
#   base/constants: BLOCK
#   base/common: Gathered, find_residual, move_and_sum, prefetch
#   base/allreduce: Communicator
#   learners/design: FITS

cdef enum:
    POLL_EVERY_LEVELS = 256
    ROWS_AHEAD = 6  # whose other levels are fetched into the cache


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
    cdef const int32_t* other = &others[0]
    cdef double errors[FITS]
    cdef float noise[FITS]
    cdef float updated[FITS]
    cdef float spread[FITS]
    cdef float ones[FITS]
    cdef float sums[3][FITS]  # of w * q * r, w * q * q and w * v
    cdef float step[FITS]
    cdef float* mean
    cdef float precision, new, sum_v
    cdef Py_ssize_t n_coordinates = means.shape[1], level, first, n, i, c, k
    cdef size_t stride = n_coordinates * FITS
    cdef Gathered unit = Gathered(&ones[0], 0), moved, q
    for k in range(FITS):
        ones[k], errors[k], noise[k] = 1, 0, noise_precisions[k]
    with nogil:
        for level in range(means.shape[0]):
            if level % POLL_EVERY_LEVELS == 0:
                comm.poll()
            first, n = starts[level], starts[level + 1] - starts[level]
            mean, moved = &means[level, 0, 0], unit
            for i in range(n):
                if first + i + ROWS_AHEAD < others.shape[0]:
                    for c in range(0, n_coordinates, 2):  # two fill a cache line
                        prefetch(&other_means[other[first + i + ROWS_AHEAD], c, 0])
                        prefetch(&other_variances[other[first + i + ROWS_AHEAD], c, 0])
                find_residual(
                    &scratch[i, 0, 0], targets[first + i], mean,
                    &other_means[others[first + i], 0, 0], n_coordinates,
                )
                for k in range(FITS):
                    step[k] = weights[first + i] * in_fit[fits[first + i], k]
                memcpy(&scratch[i, 1, 0], step, sizeof(step))
            memset(step, 0, sizeof(step))
            for c in range(n_coordinates):
                # The other side's b is added, and does not multiply this one.
                q = Gathered(&other_means[0, c, 0], stride) if c else unit
                move_and_sum(
                    &scratch[0, 0, 0], other + first, n, step, moved, q,
                    Gathered(&other_variances[0, c, 0], stride), &sums[0][0],
                )
                for k in range(FITS):
                    sum_v = sums[2][k] if c else <float>0
                    precision = noise[k] * (sums[1][k] + sum_v) + prior_precisions[c, k]
                    new = noise[k] * (sums[0][k] + sums[1][k] * mean[c * FITS + k])
                    new = (new + prior_precisions[c, k] * prior_means[level, c, k]) / precision
                    step[k], updated[k], spread[k] = new - mean[c * FITS + k], new, 1 / precision
                    errors[k] += (new * new if c else <float>1) * sums[2][k] + (
                        sums[1][k] + sum_v
                    ) * spread[k]
                memcpy(mean + c * FITS, updated, sizeof(updated))
                memcpy(&variances[level, c, 0], spread, sizeof(spread))
                moved = q
            move_and_sum(&scratch[0, 0, 0], other + first, n, step, moved, unit, unit, &sums[0][0])
            memset(spread, 0, sizeof(spread))
            for i in range(n):
                for k in range(FITS):
                    spread[k] += scratch[i, 1, k] * scratch[i, 0, k] * scratch[i, 0, k]
            for k in range(FITS):
                errors[k] += spread[k]
    return np.array(errors)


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
