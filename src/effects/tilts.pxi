# A level's use of the scale: its rows' probabilities are p[k] * exp(tilt[k]), scaled to sum to 1.
# The tilts of all the levels are drawn from one normal distribution, with mean 0.
#
# Takes from
#   base/numerics: exp
#   learners/gram: factorise, solve_factorised

cdef double LONGEST_TILT_STEP = 1.5  # Newton's method would overshoot where a rank is very rare
cdef double SETTLED_TILT_STEP = 1e-3


def fit_tilts(
    const double[:, ::1] observed, const double[:, ::1] expected, const double[:, ::1] precision,
    double[:, ::1] tilts, Py_ssize_t most_steps, double[:, ::1] covariance=None,
):
    """Move each level's tilts to their posterior mode, given its observed and expected ranks.

    The observed ones are taken as a multinomial draw with chances q, in proportion to expected *
    exp(tilt). Adds each level's posterior covariance, the inverse of the Hessian
    n * (diag(q) - q q') + precision, to `covariance` if that is given.
    """
    cdef Py_ssize_t n_ranks = tilts.shape[1], level, _step, j, k
    cdef double[:, ::1] hessian = np.zeros((n_ranks, n_ranks))
    cdef double[::1] chances = np.zeros(n_ranks), step = np.zeros(n_ranks)
    cdef double n, total, longest
    cdef bint adds_covariance = covariance is not None
    with nogil:
        for level in range(tilts.shape[0]):
            for _step in range(most_steps):
                n, total, longest = 0, 1e-300, 0
                for k in range(n_ranks):
                    chances[k] = expected[level, k] * exp(tilts[level, k])
                    n, total = n + observed[level, k], total + chances[k]
                for k in range(n_ranks):
                    chances[k] /= total
                    step[k] = observed[level, k] - n * chances[k]
                    for j in range(n_ranks):
                        step[k] -= precision[k, j] * tilts[level, j]
                    for j in range(k + 1):
                        hessian[k, j] = precision[k, j] - n * chances[k] * chances[j]
                    hessian[k, k] += n * chances[k]
                factorise(&hessian[0, 0], n_ranks)
                solve_factorised(&hessian[0, 0], n_ranks, &step[0])
                for k in range(n_ranks):
                    longest = max(longest, fabs(step[k]))
                for k in range(n_ranks):
                    tilts[level, k] += step[k] * LONGEST_TILT_STEP / max(longest, LONGEST_TILT_STEP)
                if longest < SETTLED_TILT_STEP:
                    break
            for j in range(n_ranks if adds_covariance else 0):
                for k in range(n_ranks):
                    step[k] = 1 if k == j else 0
                solve_factorised(&hessian[0, 0], n_ranks, &step[0])
                for k in range(n_ranks):
                    covariance[j, k] += step[k]
