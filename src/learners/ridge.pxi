# Ridge regression by conjugate gradients. Each fit minimises
#     sum over its rows of weight * (target - x . b)**2 + sum over columns of penalty * b**2.
# Every worker holds all the coefficients, and the sums over rows are integers, as in boosting.
#
# Takes from
#   base/numerics: fixed_point_scale, from_fixed
#   base/allreduce: Communicator
#   learners/design: Design, FITS, zero_table

cdef enum:
    SMALL_STEPS = 3    # in a row end a fit: one alone is often followed by a large one
    POLL_EVERY = 4096  # rows


@cython.final
cdef class RidgeSolver:
    """FITS regressions on one design. Tables have the shape (its columns, FITS)."""

    cdef Design design
    cdef Communicator comm
    cdef const double[::1] weights
    cdef const uint8_t[::1] fits
    cdef double total_weight, largest_entry, largest_row_sum  # over all the workers
    cdef int64_t[::1] sums  # not a local: other threads may write to it after a cancelled call
    cdef double[:, ::1] moments, diagonal  # X' W target, and that of X' W X
    cdef double square_sums[FITS]          # target' W target

    def __init__(
        self, Design design not None, Communicator comm not None, const double[::1] target,
        const double[::1] weights, const uint8_t[::1] fits, double total_weight,
    ):
        cdef double largest[2]
        self.design, self.comm, self.weights, self.fits = design, comm, weights, fits
        self.total_weight = total_weight
        self.sums = zero_table(1, design.n_columns, np.int64).reshape(-1)
        with nogil:
            design.measure(&largest[0], &largest[1])
        self.largest_entry = comm.largest(largest[0])
        self.largest_row_sum = comm.largest(largest[1])
        self.moments = self.column_sums(target)
        self.diagonal = self.column_sums(np.ones(design.n_rows), True)
        self.square_sums = self.column_sums(np.square(target))[design.n_columns - 1].tolist()

    def column_sums(self, const double[::1] by_row, bint squared=False):
        """A table of the sums over each fit's rows of weight * by_row * x, or * x**2."""
        cdef double bound = self.total_weight * self.comm.largest(np.abs(by_row).max(initial=1e-99))
        cdef double scale = fixed_point_scale(
            bound * self.largest_entry * (self.largest_entry if squared else 1.0)
        )
        cdef double factors[FITS]
        cdef Py_ssize_t i, k
        with nogil:
            self.sums[:] = 0
            for i in range(self.design.n_rows):
                for k in range(FITS):
                    factors[k] = ((self.fits[i] >> k) & 1) * (self.weights[i] * by_row[i] * scale)
                self.design.fetch_ahead(i, &self.sums[0])
                self.design.add_row(i, factors, squared, &self.sums[0])
                if i % POLL_EVERY == 0:
                    self.comm.poll()
            self.comm.allreduce_sum(&self.sums[0], self.sums.shape[0])
        return np.asarray(self.sums).reshape(-1, FITS) / scale

    cdef int multiply(self, const double* table, const double* penalty, double* out) except -1 nogil:
        """(X' W X + penalty) times a table."""
        cdef double scale[FITS]
        cdef double factors[FITS]
        cdef double scale_by_byte[1 << FITS][FITS]  # 0 for the fits that a row is not in
        cdef const double* row_scale
        cdef double weight
        cdef double bound = self.total_weight * self.largest_entry * self.largest_row_sum
        cdef int64_t* sums = &self.sums[0]
        cdef Py_ssize_t size = self.sums.shape[0], i, j, k
        for k in range(FITS):
            scale[k] = 1e-99
        for j from 0 <= j < size by FITS:
            for k in range(FITS):
                scale[k] = max(scale[k], fabs(table[j + k]))
        for k in range(FITS):
            scale[k] = fixed_point_scale(bound * scale[k])
        for j in range(1 << FITS):
            for k in range(FITS):
                scale_by_byte[j][k] = scale[k] if (j >> k) & 1 else 0.0
        memset(sums, 0, size * sizeof(int64_t))
        for i in range(self.design.n_rows):
            self.design.fetch_ahead(i, table)
            self.design.fetch_ahead(i, sums)
            self.design.multiply_row(i, table, factors)
            weight, row_scale = self.weights[i], scale_by_byte[self.fits[i]]
            for k in range(FITS):
                factors[k] *= weight * row_scale[k]
            self.design.add_row(i, factors, False, sums)
            if i % POLL_EVERY == 0:
                self.comm.poll()
        self.comm.allreduce_sum(sums, size)
        for k in range(FITS):
            scale[k] = 1 / scale[k]
        for j from 0 <= j < size by FITS:
            for k in range(FITS):
                out[j + k] = from_fixed(sums[j + k]) * scale[k] + penalty[j + k] * table[j + k]
        return 0

    def solve(
        self, const double[:, ::1] penalties, double[:, ::1] coefficients, double tolerance,
        Py_ssize_t max_steps,
    ):
        """Improve the coefficients in place, until steps gain under `tolerance` of each fit's loss.

        The penalties must be positive. Returns the number of steps.
        """
        cdef double[:, ::1] scratch = zero_table(3, self.design.n_columns).reshape(3, -1)
        cdef double* residual = &scratch[0, 0]
        cdef double* direction = &scratch[1, 0]
        cdef double* product = &scratch[2, 0]
        cdef double* b = &coefficients[0, 0]
        cdef const double* penalty = &penalties[0, 0]
        cdef const double* moments = &self.moments[0, 0]
        cdef double loss[FITS]
        cdef double norm[FITS]
        cdef double stride[FITS]
        cdef Py_ssize_t size = self.sums.shape[0], n_steps = 0, n_small = 0, j, k
        with nogil:
            self.multiply(b, penalty, product)
            for k in range(FITS):
                loss[k], norm[k] = self.square_sums[k], 0
            for j from 0 <= j < size by FITS:
                for k in range(FITS):
                    residual[j + k] = moments[j + k] - product[j + k]
                    loss[k] -= b[j + k] * (moments[j + k] + residual[j + k])
            while n_steps < max_steps and n_small < SMALL_STEPS:
                self.turn(residual, penalty, norm, direction, product)
                self.multiply(direction, penalty, product)
                dot_by_fit(direction, product, size, stride)
                n_steps, n_small = n_steps + 1, n_small + 1
                for k in range(FITS):
                    stride[k] = norm[k] / stride[k] if stride[k] > 0 else 0.0
                    loss[k] -= stride[k] * norm[k]
                    if stride[k] * norm[k] > tolerance * max(loss[k], 1e-9 * self.square_sums[k]):
                        n_small = 0
                for j from 0 <= j < size by FITS:
                    for k in range(FITS):
                        b[j + k] += stride[k] * direction[j + k]
                        residual[j + k] -= stride[k] * product[j + k]
        return n_steps

    cdef void turn(
        self, const double* residual, const double* penalty, double* norm, double* direction,
        double* scaled,
    ) noexcept nogil:
        """The next conjugate direction, with the diagonal as preconditioner. `scaled` is scratch."""
        cdef const double* diagonal = &self.diagonal[0, 0]
        cdef double new_norm[FITS]
        cdef double kept[FITS]
        cdef Py_ssize_t size = self.sums.shape[0], j, k
        for j in range(size):
            scaled[j] = residual[j] / (diagonal[j] + penalty[j])
        dot_by_fit(residual, scaled, size, new_norm)
        for k in range(FITS):
            kept[k] = new_norm[k] / norm[k] if norm[k] > 0 else 0.0
            norm[k] = new_norm[k]
        for j from 0 <= j < size by FITS:
            for k in range(FITS):
                direction[j + k] = scaled[j + k] + kept[k] * direction[j + k]


cdef inline void dot_by_fit(
    const double* a, const double* b, Py_ssize_t size, double* dots
) noexcept nogil:
    cdef double totals[FITS]
    cdef Py_ssize_t j, k
    for k in range(FITS):
        totals[k] = 0
    for j from 0 <= j < size by FITS:
        for k in range(FITS):
            totals[k] += a[j + k] * b[j + k]
    memcpy(dots, totals, sizeof(totals))
