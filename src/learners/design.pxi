# The matrix of a linear model, and its products with the coefficients of several fits at once.
#
# Cross-validation fits the same columns on different rows. With the fits' coefficients side by side,
# one pass over the rows serves them all, and an entry touches one cache line.
#
# Takes from
#   base/common: add_rounded, add_scaled, prefetch
#   base/numerics: ROUNDER

cdef enum:
    FITS = 8  # side by side. A row's byte of `fits` has a bit for each fit that it belongs to
    CACHED_COLUMNS = 4096
    ENTRIES_AHEAD = 24

globals().update(FITS=FITS)


def zero_table(Py_ssize_t n_tables, Py_ssize_t n_columns, dtype=np.float64):
    """Zeros of shape (n_tables, n_columns, FITS), aligned so that a column fills one cache line."""
    cdef Py_ssize_t size = n_tables * n_columns * FITS
    room = np.zeros(size + FITS, dtype)
    return room[-room.ctypes.data // 8 % FITS:][:size].reshape(n_tables, n_columns, FITS)


@cython.final
cdef class Design:
    """One worker's rows: dense columns, then sparse ones, and last a column of ones.

    Row i's sparse entries are columns[starts[i]:starts[i + 1]]. Their values are those of `values`,
    or else all equal to row_values[i], as levels and words are.
    """

    cdef const float[:, ::1] dense
    cdef const Py_ssize_t[::1] starts
    cdef const int32_t[::1] columns
    cdef const float[::1] values, row_values
    cdef const int32_t* first_column  # NULL if there are no entries
    cdef const float* first_value
    cdef bint has_values
    cdef readonly Py_ssize_t n_rows, n_columns
    cdef Py_ssize_t n_dense, rows_ahead

    def __init__(
        self, const float[:, ::1] dense not None, Py_ssize_t n_sparse,
        const Py_ssize_t[::1] starts not None, const int32_t[::1] columns not None,
        const float[::1] values=None, const float[::1] row_values=None,
    ):
        self.dense, self.starts, self.columns = dense, starts, columns
        self.values, self.row_values, self.has_values = values, row_values, values is not None
        if columns.shape[0] > 0:
            self.first_column, self.first_value = &columns[0], &values[0] if self.has_values else NULL
        self.n_rows, self.n_dense = starts.shape[0] - 1, dense.shape[1]
        self.n_columns = self.n_dense + n_sparse + 1
        self.rows_ahead = 1 + ENTRIES_AHEAD * self.n_rows // (columns.shape[0] + 1)

    cdef inline void multiply_row(
        self, Py_ssize_t i, const double* table, double* product
    ) noexcept nogil:
        """Row i times each fit's column of a table of shape (n_columns, FITS)."""
        cdef const double* sparse = table + self.n_dense * FITS
        cdef const int32_t* columns = self.first_column
        cdef const float* values
        cdef double total[FITS]
        cdef double x
        cdef Py_ssize_t start = self.starts[i], stop = self.starts[i + 1], j
        memcpy(total, table + (self.n_columns - 1) * FITS, sizeof(total))
        if self.has_values:
            values = self.first_value
            for j in range(start, stop):
                add_scaled(total, values[j], sparse + <Py_ssize_t>columns[j] * FITS)
        else:
            x = self.row_values[i]
            for j in range(start, stop):
                add_scaled(total, x, sparse + <Py_ssize_t>columns[j] * FITS)
        if self.n_dense > 0:
            values = &self.dense[i, 0]
            for j in range(self.n_dense):
                add_scaled(total, values[j], table + j * FITS)
        memcpy(product, total, sizeof(total))

    cdef inline void add_row(
        self, Py_ssize_t i, const double* by_fit, bint squared, int64_t* table
    ) noexcept nogil:
        """Add row i, or its squares, times each fit's factor to a table in fixed point."""
        cdef int64_t* sparse = table + self.n_dense * FITS
        cdef const int32_t* columns = self.first_column
        cdef const float* values
        cdef Py_ssize_t start = self.starts[i], stop = self.starts[i + 1], n_dense = self.n_dense, j
        cdef double factors[FITS]
        cdef double x
        memcpy(factors, by_fit, sizeof(factors))
        if self.has_values:
            values = self.first_value
            for j in range(start, stop):
                x = values[j] * <double>values[j] if squared else values[j]
                add_rounded(sparse + <Py_ssize_t>columns[j] * FITS, x, factors, ROUNDER)
        else:
            x = self.row_values[i]
            x = x * x if squared else x
            for j in range(start, stop):
                add_rounded(sparse + <Py_ssize_t>columns[j] * FITS, x, factors, ROUNDER)
        if n_dense > 0:
            values = &self.dense[i, 0]
            for j in range(n_dense):
                x = values[j] * <double>values[j] if squared else values[j]
                add_rounded(table + j * FITS, x, factors, ROUNDER)
        add_rounded(table + (self.n_columns - 1) * FITS, 1.0, factors, ROUNDER)

    cdef inline void fetch_ahead(self, Py_ssize_t i, const void* table) noexcept nogil:
        """Start loading what a later row will need of a table that is too large for the cache."""
        cdef const double* sparse = <const double*>table + self.n_dense * FITS
        cdef Py_ssize_t j
        if self.n_columns > CACHED_COLUMNS and i + self.rows_ahead < self.n_rows:
            for j in range(self.starts[i + self.rows_ahead], self.starts[i + self.rows_ahead + 1]):
                prefetch(sparse + <Py_ssize_t>self.columns[j] * FITS)

    cdef void measure(self, double* largest_entry, double* largest_row_sum) noexcept nogil:
        """Of the absolute values."""
        cdef Py_ssize_t i, j
        cdef double x, total
        largest_entry[0] = largest_row_sum[0] = 1
        for i in range(self.n_rows):
            total = 1
            for j in range(self.starts[i], self.starts[i + 1]):
                x = fabs(self.values[j] if self.has_values else self.row_values[i])
                largest_entry[0], total = max(largest_entry[0], x), total + x
            for j in range(self.n_dense):
                x = fabs(self.dense[i, j])
                largest_entry[0], total = max(largest_entry[0], x), total + x
            largest_row_sum[0] = max(largest_row_sum[0], total)

    def add_predictions(
        self, const double[:, ::1] coefficients, const uint8_t[::1] fits, double[::1] totals
    ):
        """Add to each row's total the predictions of the fits that its byte names."""
        cdef double product[FITS]
        cdef Py_ssize_t i, k
        with nogil:
            for i in range(self.n_rows):
                self.fetch_ahead(i, &coefficients[0, 0])
                if fits[i]:
                    self.multiply_row(i, &coefficients[0, 0], product)
                    for k in range(FITS):
                        totals[i] += product[k] if (fits[i] >> k) & 1 else 0.0
