# Latent factors between two columns of levels, by variational Bayes:
#     target = b[level] + b[other] + sum over factors of U[level] * V[other] + noise.
# As in the ridge, FITS fits lie side by side. Each runs on one thread in the order of its rows, so
# its bits never depend on the threads.
#
# Takes from
#   base/constants: BLOCK
#   base/common: add_four_products, add_weighted, multiply_row_of_sums, prefetch
#   base/allreduce: Communicator
#   learners/design: FITS

cdef enum:
    POLL_EVERY_LEVELS = 256
    ROWS_AHEAD = 6  # whose other levels are fetched into the cache


@cython.final
cdef class FactorSide:
    """The rows, sorted by their level in one column, and the update of that column's factors.

    Tables have the shape (levels, coordinates, FITS), and coordinate 0 is a level's own b.
    """

    cdef const Py_ssize_t[::1] starts  # of each level
    cdef const int32_t[::1] others     # each row's level in the other column
    cdef const float[::1] targets, weights
    cdef const uint8_t[::1] fits
    cdef float[:, ::1] in_fit          # by byte of fits
    cdef Py_ssize_t n_coordinates
    cdef const float[:, :, ::1] other_means, other_variances
    # With q the other side's means and v their variances, a row's x is 1, each q, and then its target
    # less the other side's b. These are one level's sums of w * x[i] * x[j], and of w * v.
    cdef float[:, ::1] products, spreads
    cdef float[:, :, ::1] x            # of four rows

    def __init__(self, starts, others, by_row, Py_ssize_t n_coordinates):
        self.starts, self.others, self.n_coordinates = starts, others, n_coordinates
        self.targets, self.weights, self.fits = by_row
        self.in_fit = (np.arange(256)[:, None] >> np.arange(FITS) & 1).astype(np.float32)
        self.products = np.zeros(((n_coordinates + 1) * (n_coordinates + 2) // 2, FITS), np.float32)
        self.spreads = np.zeros((n_coordinates, FITS), np.float32)
        self.x = np.ones((4, n_coordinates + 1, FITS), np.float32)

    def sweep(
        self, other, const float[:, :, ::1] prior_means, const float[:, ::1] prior_precisions,
        const float[::1] noise_precisions, float[:, :, ::1] means, float[:, :, ::1] variances,
        float stride, Communicator comm not None,
    ):
        """Update the means and variances, a coordinate at a time. `other` has the other side's.

        With r the residuals without a coordinate, it gets
            precision = noise_precision * sum of w * (q**2 + v) + prior_precision
            mean = (noise_precision * sum of w * q * r + prior_precision * prior_mean) / precision.
        The mean moves `stride` times as far as that. Above 1 this is successive over-relaxation,
        which reaches the same end in fewer sweeps.

        Returns each fit's expected sum of weighted squared residuals, and by coordinate its expected
        sum of squared distances from the prior mean, over the levels that it has rows of.
        """
        cdef double[::1] errors = np.zeros(FITS)
        cdef double[:, ::1] distances = np.zeros((self.n_coordinates, FITS))
        cdef float gap
        cdef Py_ssize_t level, c, k
        self.other_means, self.other_variances = other
        with nogil:
            for level in range(means.shape[0]):
                if level % POLL_EVERY_LEVELS == 0:
                    comm.poll()
                self.sum_rows(self.starts[level], self.starts[level + 1])
                self.update(
                    &prior_means[level, 0, 0], &prior_precisions[0, 0], &noise_precisions[0], stride,
                    &means[level, 0, 0], &variances[level, 0, 0],
                )
                self.add_errors(&means[level, 0, 0], &variances[level, 0, 0], &errors[0])
                for c in range(self.n_coordinates):
                    for k in range(FITS):
                        gap = means[level, c, k] - prior_means[level, c, k]
                        gap = gap * gap + variances[level, c, k]
                        distances[c, k] += gap if self.products[0, k] > 0 else <float>0
        return np.asarray(errors), np.asarray(distances)

    cdef void sum_rows(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef float w[4][FITS]
        cdef float target[FITS]
        cdef const float* q
        cdef Py_ssize_t n = self.n_coordinates, first, row, i, c, k
        memset(&self.products[0, 0], 0, self.products.shape[0] * FITS * sizeof(float))
        memset(&self.spreads[0, 0], 0, n * FITS * sizeof(float))
        for first from start <= first < stop by 4:
            memset(w, 0, sizeof(w))
            for i in range(min(4, stop - first)):
                row = first + i
                if row + ROWS_AHEAD < self.others.shape[0]:
                    for c in range(0, n, 2):  # two fill a cache line
                        prefetch(&self.other_means[self.others[row + ROWS_AHEAD], c, 0])
                        prefetch(&self.other_variances[self.others[row + ROWS_AHEAD], c, 0])
                q = &self.other_means[self.others[row], 0, 0]
                for k in range(FITS):
                    w[i][k] = self.weights[row] * self.in_fit[self.fits[row], k]
                    target[k] = self.targets[row] - q[k]
                for c in range(1, n):
                    memcpy(&self.x[i, c, 0], q + c * FITS, sizeof(target))
                memcpy(&self.x[i, n, 0], target, sizeof(target))
                q = &self.other_variances[self.others[row], 0, 0]
                add_weighted(&self.spreads[0, 0], w[i], q, n)
            add_four_products(w[0], &self.x[0, 0, 0], n + 1, &self.products[0, 0])

    cdef inline const float* product(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """For j <= i."""
        return &self.products[i * (i + 1) // 2 + j, 0]

    cdef void update(
        self, const float* prior_means, const float* prior_precisions, const float* noise,
        float stride, float* means, float* variances,
    ) noexcept nogil:
        cdef float explained[FITS]
        cdef float updated[FITS]
        cdef float inverse[FITS]
        cdef const float* squares
        cdef const float* moments
        cdef float spread, slope
        cdef Py_ssize_t n = self.n_coordinates, at, c, k
        for c in range(n):
            squares, moments = self.product(c, c), self.product(n, c)
            multiply_row_of_sums(&self.products[0, 0], c, means, n, explained)
            for k in range(FITS):
                at = c * FITS + k
                spread = self.spreads[c, k] if c else <float>0  # the other side's b is only added
                inverse[k] = 1 / (noise[k] * (squares[k] + spread) + prior_precisions[at])
                slope = noise[k] * (moments[k] - explained[k] - spread * means[at])
                slope += prior_precisions[at] * (prior_means[at] - means[at])
                updated[k] = means[at] + stride * slope * inverse[k]
            memcpy(means + c * FITS, updated, sizeof(updated))
            memcpy(variances + c * FITS, inverse, sizeof(inverse))

    cdef void add_errors(
        self, const float* means, const float* variances, double* errors
    ) noexcept nogil:
        cdef float explained[FITS]
        cdef float total[FITS]
        cdef const float* squares
        cdef const float* moments
        cdef float mean, spread
        cdef Py_ssize_t n = self.n_coordinates, c, k
        for k in range(FITS):
            total[k] = self.product(n, n)[k] + self.spreads[0, k]
        for c in range(n):
            squares, moments = self.product(c, c), self.product(n, c)
            multiply_row_of_sums(&self.products[0, 0], c, means, n, explained)
            for k in range(FITS):
                mean, spread = means[c * FITS + k], self.spreads[c, k] if c else <float>0
                total[k] += mean * (explained[k] - 2 * moments[k] + mean * spread)
                total[k] += (squares[k] + spread) * variances[c * FITS + k]
        for k in range(FITS):
            errors[k] += total[k]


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
    cdef float* total
    cdef const float* row
    cdef float a, b, c, d
    cdef Py_ssize_t n = right.shape[1], i, j, k, first, stop
    with nogil:
        for first from 0 <= first < left.shape[1] by BLOCK:
            for i in range(left.shape[0]):
                total, stop = &product[i, 0], min(first + BLOCK, left.shape[1])
                for j from first <= j < stop - 3 by 4:  # four share each load and store of the total
                    a, b, c, d = left[i, j], left[i, j + 1], left[i, j + 2], left[i, j + 3]
                    row = &right[j, 0]
                    for k in range(n):
                        total[k] += (
                            (a * row[k] + b * row[n + k]) + (c * row[2 * n + k] + d * row[3 * n + k])
                        )
                for j in range(stop - (stop - first) % 4, stop):
                    add_multiple(total, left[i, j], &right[j, 0], n)
    return np.asarray(product)


cdef inline void add_multiple(float* total, float x, const float* row, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        total[k] += x * row[k]


def score_pairs(means_by_side, variances_by_side, codes_by_side, const int32_t[::1] fits):
    """Each row's score, the product of its factors, and that product's variance, in its own fit.

    The variance is to first order, as in _model/effects/factors.py. These tables have the shape
    (fits, levels, coordinates).
    """
    cdef const float[:, :, ::1] means = means_by_side[0], other_means = means_by_side[1]
    cdef const float[:, :, ::1] variances = variances_by_side[0]
    cdef const float[:, :, ::1] other_variances = variances_by_side[1]
    cdef const int32_t[::1] codes = codes_by_side[0], others = codes_by_side[1]
    result = np.empty((3, fits.shape[0]), np.float32)
    cdef float[:, ::1] by_row = result
    cdef const float* u
    cdef const float* v
    cdef const float* u_variances
    cdef const float* v_variances
    cdef float product, variance
    cdef Py_ssize_t i, c
    with nogil:
        for i in range(fits.shape[0]):
            u, u_variances = &means[fits[i], codes[i], 0], &variances[fits[i], codes[i], 0]
            v = &other_means[fits[i], others[i], 0]
            v_variances = &other_variances[fits[i], others[i], 0]
            product = variance = 0
            for c in range(1, means.shape[2]):
                product += u[c] * v[c]
                variance += u[c] * u[c] * v_variances[c] + v[c] * v[c] * u_variances[c]
            by_row[0, i], by_row[1, i], by_row[2, i] = u[0] + v[0] + product, product, variance
    return result
