# Elementary functions, rounding and random draws that give the same bits on every processor.
# The C library's do not. All are free of branches, so that loops over them vectorise.
#
# Takes from
#   base/constants: BLOCK, POTENTIAL_GRID, SUM_EXPONENT
#   base/common: bits_of, from_bits, real

cdef extern from *:
    """
    #define ROUNDER 6755399441055744.0        /* 1.5 * 2**52: adding it rounds to an integer */
    #define LN2 0.6931471805599453
    """
    const double ROUNDER
    const double LN2


cdef inline double clip(double x, double low, double high) noexcept nogil:
    x = x if x > low else low
    return x if x < high else high


cdef inline double nearest(double x) noexcept nogil:
    return (x + ROUNDER) - ROUNDER


cdef inline int64_t to_fixed(double x) noexcept nogil:
    """The nearest integer, for |x| < 2**51."""
    return bits_of(x + ROUNDER) - bits_of(ROUNDER)


cdef inline double from_fixed(int64_t n) noexcept nogil:
    return from_bits(n + bits_of(ROUNDER)) - ROUNDER


cdef inline int64_t weighted(double x, const double* weight, Py_ssize_t row) noexcept nogil:
    """Rounded before it is weighted, so that a whole weight is exactly a repeated row."""
    if weight == NULL:
        return to_fixed(x)
    return to_fixed(nearest(x) * weight[row])


cdef inline double on_grid(double x) noexcept nogil:
    """Terms are multiples of 2**-36, so they add up to the same potential in any order."""
    return nearest(x * POTENTIAL_GRID) * (1.0 / POTENTIAL_GRID)


cdef inline double power_of_two(int64_t exponent) noexcept nogil:
    return from_bits(<uint64_t>(exponent + 1023) << 52)


cdef inline int64_t exponent_of(double x) noexcept nogil:
    return <int64_t>(<uint64_t>bits_of(x) >> 52) - 1023


cdef inline double fixed_point_scale(double bound) noexcept nogil:
    """The power of two to multiply by, before rounding, the terms of a sum of at most `bound`."""
    return power_of_two(SUM_EXPONENT - exponent_of(bound))


cdef inline double less_doublings(double x, double doublings) noexcept nogil:
    return (x - doublings * 6.93147180369123816490e-01) - doublings * 1.90821492927058770002e-10


cdef inline double exp_near_zero(double r) noexcept nogil:
    cdef double r2 = r * r, r4 = r2 * r2
    cdef double low = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120))
    cdef double middle = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880))
    cdef double high = (1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600)
    return 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))


cdef inline double exp(double x) noexcept nogil:
    """Saturates at e**-700 and e**700."""
    x = clip(x, -700.0, 700.0)
    cdef double doublings = nearest(x * (1.0 / LN2))
    return exp_near_zero(less_doublings(x, doublings)) * power_of_two(to_fixed(doublings))


cdef inline double log(double x) noexcept nogil:
    """For positive, normal x."""
    cdef int64_t doublings = exponent_of(x * 1.4142135623730951)
    cdef double mantissa = x * power_of_two(-doublings)
    cdef double s = (mantissa - 1.0) / (mantissa + 1.0)
    cdef double s2 = s * s, s4 = s2 * s2, s8 = s4 * s4
    cdef double low = (1.0 / 3 + s2 * (1.0 / 5)) + s4 * (1.0 / 7 + s2 * (1.0 / 9))
    cdef double high = (1.0 / 11 + s2 * (1.0 / 13)) + s4 * (1.0 / 15 + s2 * (1.0 / 17))
    cdef double series = s2 * (low + s8 * (high + s8 * (1.0 / 19)))
    return from_fixed(doublings) * LN2 + 2.0 * (s + s * series)


cdef inline uint64_t scramble(uint64_t x) noexcept nogil:
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef inline uint64_t hash_of(uint64_t seed, uint64_t counter) noexcept nogil:
    return scramble(seed + (counter + 1) * 0x9E3779B97F4A7C15ULL)


cdef inline uint32_t row_draw(uint32_t key, uint32_t round_key) noexcept nogil:
    """A row's 32 random bits for one round."""
    cdef uint32_t x = (key ^ round_key) * 0x9E3779B1U
    return (x ^ (x >> 15)) * 0x85EBCA6BU


cdef inline uint64_t draw(uint64_t* stream) noexcept nogil:
    stream[0] += 0x9E3779B97F4A7C15ULL
    return scramble(stream[0])


cdef inline Py_ssize_t draw_below(uint64_t* stream, Py_ssize_t limit) noexcept nogil:
    return ((draw(stream) >> 32) * <uint64_t>limit) >> 32


cdef inline double draw_normal(uint64_t* stream) noexcept nogil:
    """Close to a standard normal: the sum of four uniform draws."""
    cdef uint64_t x = draw(stream)
    cdef double total = (x & 65535) + ((x >> 16) & 65535) + ((x >> 32) & 65535) + (x >> 48)
    return (total - 131070.0) * (1.7320508075688772 / 65536.0)


def exp_in_place(double[::1] values):
    cdef Py_ssize_t i
    with nogil:
        for i in range(values.shape[0]):
            values[i] = exp(values[i])


def log_in_place(double[::1] values):
    cdef Py_ssize_t i
    with nogil:
        for i in range(values.shape[0]):
            values[i] = log(clip(values[i], 1e-300, 1e300))


def hash_cells(const real[:, :] x, const uint64_t[::1] factors):
    """By row, the sum of each value's hash times its column's factor. A zero adds nothing."""
    keys = np.zeros(x.shape[0], np.uint64)
    cdef uint64_t[::1] key = keys
    cdef Py_ssize_t first, i, j
    cdef double value
    with nogil:
        for first from 0 <= first < x.shape[0] by BLOCK:
            for j in range(x.shape[1]):
                for i in range(first, min(first + BLOCK, x.shape[0])):
                    value = <double>x[i, j] + 0.0  # the sum turns -0 into 0
                    key[i] += factors[j] * scramble(bits_of(value) if value == value else 1)
    return keys


def hash_rows(uint64_t seed, int64_t first, Py_ssize_t n):
    """Random keys for the rows numbered first, first + 1, ..."""
    keys = np.empty(n, np.uint32)
    cdef uint32_t[::1] key = keys
    cdef Py_ssize_t i
    seed = scramble(seed)
    with nogil:
        for i in range(n):
            key[i] = hash_of(seed, first + i) >> 32
    return keys
