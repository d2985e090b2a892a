# Least squares on few columns, from the sums of their products.
#
# Takes from
#   base/constants: BLOCK
#   base/numerics: weighted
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


def add_products(const float[:, ::1] z, const double[::1] weights, double[:, ::1] sums):
    """Add to sums[i, j], for j <= i, the sum over the rows of weight * z[i] * z[j].

    z has a column for each row, and their number is a multiple of LANES. The order of the additions
    is fixed, so the bits do not depend on the processor.
    """
    cdef double weighted[BLOCK]
    cdef Py_ssize_t first, n, i, j, k
    with nogil:
        for first from 0 <= first < z.shape[1] by BLOCK:
            n = min(BLOCK, z.shape[1] - first)
            for i in range(z.shape[0]):
                for k in range(n):
                    weighted[k] = weights[first + k] * z[i, first + k]
                for j in range(i + 1):
                    sums[i, j] += exact_dot(weighted, &z[j, first], n)


globals().update(LANES=LANES)
