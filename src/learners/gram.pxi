# Least squares on few columns, from the sums of their products.
#
# Takes from
#   base/constants: BLOCK
#   base/numerics: nearest
#   learners/linear: LANES, exact_dot


cdef void factorise(double* matrix, Py_ssize_t n) noexcept nogil:
    """Cholesky's: the lower triangle becomes L, with L L' the positive definite matrix it was."""
    cdef Py_ssize_t i, j, k
    cdef double rest
    for i in range(n):
        for j in range(i + 1):
            rest = matrix[i * n + j]
            for k in range(j):
                rest -= matrix[i * n + k] * matrix[j * n + k]
            matrix[i * n + j] = sqrt(max(rest, 1e-12)) if i == j else rest / matrix[j * n + j]


cdef void solve_factorised(const double* lower, Py_ssize_t n, double* values) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(n):
        for k in range(i):
            values[i] -= lower[i * n + k] * values[k]
        values[i] /= lower[i * n + i]
    for i in range(n - 1, -1, -1):
        for k in range(i + 1, n):
            values[i] -= lower[k * n + i] * values[k]
        values[i] /= lower[i * n + i]


def solve_definite(matrix, target):
    """Solve a positive definite system for one vector."""
    cdef double[:, ::1] lower = np.array(matrix, np.float64, order="C")
    cdef double[::1] values = np.array(target, np.float64)
    with nogil:
        factorise(&lower[0, 0], lower.shape[0])
        solve_factorised(&lower[0, 0], lower.shape[0], &values[0])
    return np.asarray(values)


def add_products(const float[:, ::1] z, const double[::1] scales, int64_t[:, ::1] sums):
    """Add to sums[i, j], for j <= i, the sum over rows of x[i] * x[j], where x = round(scale * z).

    z has a column for each row. The sums are exact while those of BLOCK rows are under 2**53.
    """
    cdef float[:, ::1] scaled = np.empty((z.shape[0], BLOCK), np.float32)
    cdef double row[BLOCK]
    cdef Py_ssize_t kept[BLOCK]
    cdef Py_ssize_t done = 0, n, padded, i, j, k
    with nogil:
        while done < z.shape[1]:
            n = 0
            while done < z.shape[1] and n < BLOCK:
                kept[n] = done
                n += scales[done] != 0
                done += 1
            padded = (n + LANES - 1) // LANES * LANES
            for i in range(z.shape[0]):
                for k in range(n):
                    scaled[i, k] = nearest(scales[kept[k]] * z[i, kept[k]])
                for k in range(n, padded):
                    scaled[i, k] = 0
                for k in range(padded):
                    row[k] = scaled[i, k]
                for j in range(i + 1):
                    sums[i, j] += <int64_t>exact_dot(row, &scaled[j, 0], padded)
