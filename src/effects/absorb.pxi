# Taking rows into what is known of their levels, one row after another, by Kalman's update.
#
# Takes nothing.

cdef enum:  # the columns of a level's state
    STATE_EFFECT = 0
    STATE_ROWS = 1    # their weight
    STATE_FAST = 2    # the effect, as its last few rows have it
    STATE_SLOW = 3    # and its last few dozen
    STATE_SQUARE = 4  # the mean squared surprise of those
    STATE_LAST = 5    # the time of its last row
    STATE_WIDTH = 6

cdef double FAST_GAIN = 0.4, SLOW_GAIN = 0.05  # the least share that a new row has in each
cdef double SQUARE_PRIOR_ROWS = 4


def absorb_effects(
    const Py_ssize_t[:, ::1] places, const double[::1] targets, const double[::1] weights,
    const double[::1] times, const double[::1] penalties, double noise, double level, double gain,
    double[:, ::1] states, const uint8_t[::1] is_fixed, double[:, :, ::1] trail=None,
):
    """Update the states of each row's levels, which `places` gives for each column.

    A row's surprise is r = target - level - its effects. An effect has the variance
    v = noise / (rows + penalty), and moves by r * v / (noise / weight + the sum of the row's v).
    The overall level moves by gain * weight * r. Returns it after each row; `trail` gets the states.
    """
    cdef double[::1] levels = np.empty(places.shape[0])
    cdef double surprise, spread, weight, residual, rows, share
    cdef double* state
    cdef Py_ssize_t i, j
    cdef bint keeps_trail = trail is not None
    with nogil:
        for i in range(places.shape[0]):
            weight = weights[i]
            surprise, spread = targets[i] - level, noise / weight
            for j in range(places.shape[1]):
                state = &states[places[i, j], 0]
                surprise -= state[STATE_EFFECT]
                spread += noise / (state[STATE_ROWS] + penalties[j])
            for j in range(places.shape[1]):
                state = &states[places[i, j], 0]
                if not is_fixed[places[i, j]]:
                    residual, rows = surprise + state[STATE_EFFECT], state[STATE_ROWS]
                    share = noise / (rows + penalties[j]) / spread
                    state[STATE_EFFECT] += share * surprise
                    move(&state[STATE_FAST], residual, max(share, FAST_GAIN * weight))
                    move(&state[STATE_SLOW], residual, max(share, SLOW_GAIN * weight))
                    share = max(weight / (rows + weight + SQUARE_PRIOR_ROWS), SLOW_GAIN * weight)
                    move(&state[STATE_SQUARE], surprise * surprise, share)
                    state[STATE_ROWS] += weight
                    if not state[STATE_LAST] > times[i]:  # it starts as NaN
                        state[STATE_LAST] = times[i]
                if keeps_trail:
                    memcpy(&trail[j, i, 0], state, STATE_WIDTH * sizeof(double))
            move(&level, level + surprise, gain * weight)
            levels[i] = level
    return np.asarray(levels)


cdef inline void move(double* value, double towards, double share) noexcept nogil:
    value[0] += min(share, 1) * (towards - value[0])


def absorb_factors(
    const Py_ssize_t[:, ::1] places, const double[::1] targets, const double[::1] weights,
    double noise, double[:, ::1] means, double[:, ::1] variances, const uint8_t[::1] is_fixed,
    float[:, :, ::1] trail=None,
):
    """The same for two levels' (b, U) and (b, V), whose coordinates are taken as independent.

    With q the other level's coordinate, or 1 for b, a coordinate of variance v moves by
    r * v * q / (noise / weight + the sum of the row's v * q**2). `trail` gets the means.
    """
    cdef double[:, ::1] slopes = np.ones((2, means.shape[1]))
    cdef double surprise, spread, gain
    cdef Py_ssize_t i, side, c, at
    cdef bint keeps_trail = trail is not None
    with nogil:
        for i in range(places.shape[0]):
            surprise = targets[i] - means[places[i, 0], 0] - means[places[i, 1], 0]
            spread = noise / weights[i]
            for c in range(1, means.shape[1]):
                slopes[0, c], slopes[1, c] = means[places[i, 1], c], means[places[i, 0], c]
                surprise -= slopes[0, c] * slopes[1, c]
            for side in range(2):
                for c in range(means.shape[1]):
                    spread += variances[places[i, side], c] * slopes[side, c] * slopes[side, c]
            for side in range(2):
                at = places[i, side]
                for c in range(0 if is_fixed[at] else means.shape[1]):
                    gain = variances[at, c] * slopes[side, c] / spread
                    means[at, c] += gain * surprise
                    variances[at, c] *= 1 - gain * slopes[side, c]
                for c in range(means.shape[1] if keeps_trail else 0):
                    trail[i, side, c] = means[at, c]
