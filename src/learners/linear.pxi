# Perceptrons, sign(u), and sigmoids, tanh(slope * u), where u = v . z + b and |(v, b)| = 1.
#
# Inputs are whole multiples of 2**-12 within +-8, and v is a multiple of 2**-20. So u is exact in a
# double, and so is the search's gradient, in whatever order either is added up.
#
# Takes from
#   base/constants: BLOCK, DRAW_RANGE, INPUT_GRID, INPUT_LIMIT, MISSING_INPUT, NUMBER_INPUT
#   base/common: real
#   base/numerics: clip, draw_normal, exp, from_fixed, nearest, on_grid, row_draw, weighted
#   base/rows: Term
#   losses/base: Loss, StepSums
#   learners/binning: load_column
#   learners/columns: ScaledColumns
#   learners/base: Config, Learner, RecordBuffer

cdef extern from *:
    """
    #define DIRECTION_GRID 1048576.0 /* 2**20 */
    #define GRADIENT_SHRINK 8192.0   /* 2**13 */
    """
    const double DIRECTION_GRID
    const double GRADIENT_SHRINK  # fewer bits, so that a sum of gradients times inputs is under 2**53

cdef enum:
    LANES = 16  # partial sums of a dot product, which vectorise


cdef struct Input:
    int64_t feature
    int64_t level
    double center
    double scale
    double limit
    double squash


INPUT = np.dtype([
    ("feature", np.int64), ("level", np.int64), ("center", np.float64), ("scale", np.float64),
    ("limit", np.float64), ("squash", np.float64),
])


cdef void standardise(const Input* spec, const double* x, float* z, Py_ssize_t n) noexcept nogil:
    """In steps of the grid. A missing number is at the centre."""
    cdef double level = spec.level, half_center = 0.5 * spec.center, half_scale = 0.5 * spec.scale
    cdef double limit = spec.limit, squash = spec.squash, value
    cdef bint is_number = spec.level == NUMBER_INPUT, is_flag = spec.level == MISSING_INPUT
    cdef Py_ssize_t i
    for i in range(n):
        value = x[i] if is_number else <double>(x[i] != x[i] if is_flag else x[i] == level)
        value = (0.5 * value - half_center) / half_scale  # halves cannot overflow
        value = clip(value, -limit, limit) if value == value else 0.0
        value = value / sqrt(1.0 + squash * (value * value))
        z[i] = nearest(clip(value, -INPUT_LIMIT, INPUT_LIMIT) * INPUT_GRID)


def add_linear(
    const real[:, :] x, const Input[::1] inputs, const double[::1] coefficients, double[::1] totals
):
    """Add coefficients . inputs to each row's total. With coefficients on their grid it is exact."""
    cdef double values[BLOCK]
    cdef float z[BLOCK]
    cdef double coefficient
    cdef Py_ssize_t first, n, i, j
    with nogil:
        for first from 0 <= first < x.shape[0] by BLOCK:
            n = min(BLOCK, x.shape[0] - first)
            for j in range(inputs.shape[0]):
                if j == 0 or inputs[j].feature != inputs[j - 1].feature:
                    load_column(x, first, n, inputs[j].feature, values)
                standardise(&inputs[j], values, z, n)
                coefficient = coefficients[j] * (1.0 / INPUT_GRID)
                for i in range(n):
                    totals[first + i] += coefficient * z[i]


def standardise_rows(const real[:, :] x, const Input[::1] inputs, float[:, ::1] z):
    """Write the inputs of row i to z[:, i]."""
    cdef double values[BLOCK]
    cdef Py_ssize_t first, n, j
    with nogil:
        for first from 0 <= first < x.shape[0] by BLOCK:
            n = min(BLOCK, x.shape[0] - first)
            for j in range(inputs.shape[0]):
                if j == 0 or inputs[j].feature != inputs[j - 1].feature:
                    load_column(x, first, n, inputs[j].feature, values)
                standardise(&inputs[j], values, &z[j, first], n)


cdef void evaluate_term(
    const double* direction, double slope, const float* z, Py_ssize_t stride, const int32_t* stored,
    Py_ssize_t n_inputs, double* h, Py_ssize_t n,
) noexcept nogil:
    """h of n rows. The bias follows the direction. A slope of 0 means a perceptron.

    Input j starts at z + stride * stored[j].
    """
    cdef const float* by_a
    cdef const float* by_b
    cdef const float* by_c
    cdef const float* by_d
    cdef Py_ssize_t i, j
    cdef double a, b, c, d
    for i in range(n):
        h[i] = direction[n_inputs] * INPUT_GRID
    for j in range(0, n_inputs - 3, 4):  # four inputs share each load and store of h
        a, b, c, d = direction[j], direction[j + 1], direction[j + 2], direction[j + 3]
        by_a, by_b = z + stride * stored[j], z + stride * stored[j + 1]
        by_c, by_d = z + stride * stored[j + 2], z + stride * stored[j + 3]
        if a != 0 or b != 0 or c != 0 or d != 0:
            for i in range(n):
                h[i] += (a * by_a[i] + b * by_b[i]) + (c * by_c[i] + d * by_d[i])
    for j in range(n_inputs - n_inputs % 4, n_inputs):
        a, by_a = direction[j], z + stride * stored[j]
        for i in range(n):
            h[i] += a * by_a[i]
    if slope == 0:
        for i in range(n):
            h[i] = 1.0 if h[i] > 0 else -1.0
    else:
        for i in range(n):
            h[i] = exp(2.0 * (slope * (h[i] * (1.0 / INPUT_GRID))))
        for i in range(n):  # tanh, in two short loops, whose steps overlap better than one long one's
            h[i] = 1.0 - 2.0 / (h[i] + 1.0)


cdef inline double unweighted(int64_t value, const double* weight, Py_ssize_t row) noexcept nogil:
    return from_fixed(value) if weight == NULL else from_fixed(value) / weight[row]


cdef inline float rough_tanh(float x) noexcept nogil:
    """Within 0.001, which is enough to steer the search."""
    cdef float limit = 3.6467
    x = x if x < limit else limit
    x = x if x > -limit else -limit
    cdef float x2 = x * x
    return (
        x * (<float>945 + x2 * (<float>105 + x2)) / (<float>945 + x2 * (<float>420 + x2 * <float>15))
    )


cdef inline double exact_dot(const double* a, const float* b, Py_ssize_t n) noexcept nogil:
    """Of whole numbers; n is a multiple of LANES."""
    cdef double lanes[LANES]
    cdef double total = 0
    cdef Py_ssize_t i, k
    for k in range(LANES):
        lanes[k] = 0
    for i in range(n // LANES):
        for k in range(LANES):
            lanes[k] += a[i * LANES + k] * b[i * LANES + k]
    for k in range(LANES):
        total += lanes[k]
    return total


LinearRecords = namedtuple("LinearRecords", ["directions", "weights", "slope"])


cdef class LinearLearner(Learner):
    """Perceptrons, by projected gradient ascent on the edge from the gradient plus some noise."""

    cdef const float[:, ::1] z
    cdef double slope, search_slope, search_share, start_noise, first_stride, stride_decay
    cdef Py_ssize_t n_steps
    # The rows that the search reads: blocks of BLOCK rows, each holding its active inputs in turn.
    cdef float[::1] packed
    cdef double[::1] packed_neg_gradient, packed_weight
    cdef uint32_t[::1] searched
    cdef Py_ssize_t n_searched
    cdef bint packed_for_good
    cdef int64_t[::1] sums  # the gradient over the active inputs and the bias, then the edge
    cdef double[::1] v, best, direction_found, h
    cdef uint8_t[::1] is_barred  # by active input: it may not interact with this round's others
    cdef StepSums step_sums  # not a local: other threads may write to it after a cancelled call
    cdef RecordBuffer directions, weights

    def __init__(self, Loss loss, ScaledColumns columns, Config config):
        Learner.__init__(self, loss, columns, config)
        self.z = columns.z
        self.n_steps = 10
        self.search_slope = 6.0  # a perceptron is sought through a steep sigmoid
        # Much noise keeps later rounds from finding the same terms again.
        self.start_noise, self.first_stride, self.stride_decay = 1.5, 0.7, 0.75
        self.search_share = config.search_share
        self.searched = np.zeros(self.rows.n_train + 1, np.uint32)
        self.make_room(0)
        self.sums = np.zeros(self.n_active + 2, np.int64)
        self.v, self.best = np.zeros(self.n_active + 1), np.zeros(self.n_active + 1)
        self.is_barred = np.zeros(self.n_active + 1, np.uint8)
        self.direction_found = np.zeros(self.stored.shape[0] + 1)
        self.h = np.zeros(self.rows.n + 1)
        self.directions, self.weights = RecordBuffer(np.float64), RecordBuffer(np.float64)

    cdef int make_room(self, Py_ssize_t n_searched) except -1:
        room = n_searched + n_searched // 8 + BLOCK
        self.packed = np.zeros(room * self.n_active + 1, np.float32)
        self.packed_neg_gradient, self.packed_weight = np.zeros(room), np.zeros(room)
        return 0

    cdef void evaluate(self) noexcept nogil:
        """Set h from the direction that was found."""
        cdef Py_ssize_t run, first, stop
        for run in range(self.rows.run_starts.shape[0] - 1):
            stop = self.rows.run_starts[run + 1]
            for first from self.rows.run_starts[run] <= first < stop by BLOCK:
                evaluate_term(
                    &self.direction_found[0], self.slope, &self.z[0, self.rows.source_of(first)],
                    self.z.shape[1], &self.stored[0], self.stored.shape[0], &self.h[first],
                    min(BLOCK, stop - first),
                )

    cdef int grow(self, Term* term) except -1 nogil:
        cdef Py_ssize_t n_inputs = self.stored.shape[0], i, j
        cdef double* h = &self.h[0]
        cdef double weight = 0
        memset(&self.direction_found[0], 0, (n_inputs + 1) * sizeof(double))
        if self.n_active > 0:
            self.pack()
            self.search()
            for j in range(self.n_active + 1):
                self.direction_found[self.active[j] if j < self.n_active else n_inputs] = (
                    nearest(self.best[j] * DIRECTION_GRID) / DIRECTION_GRID
                )
            self.evaluate()
            self.find_weight(&weight)
        for i in range(self.rows.n):
            h[i] = on_grid(weight * h[i])
        term[0] = Term(NULL, NULL, 0, h, weight)
        self.directions.append(&self.direction_found[0], n_inputs + 1)
        return self.weights.append(&weight, 1)

    cdef int pack(self) except -1 nogil:
        cdef uint32_t* searched = &self.searched[0]
        cdef Py_ssize_t first, n, i, j
        cdef const float* column
        cdef float* packed
        if not self.packed_for_good:
            self.choose_rows()
            for j in range(self.n_active):
                column = &self.z[self.stored[self.active[j]], 0]
                for first from 0 <= first < self.n_searched by BLOCK:
                    packed = &self.packed[first * self.n_active + j * BLOCK]
                    for i in range(min(BLOCK, self.n_searched - first)):
                        packed[i] = column[self.rows.source_of(searched[first + i])]
            self.packed_for_good = self.search_share >= 1 and self.n_active == self.usable.shape[0]
        n = self.n_searched
        for i in range(n):
            self.packed_neg_gradient[i] = unweighted(
                self.rows.neg_gradient[searched[i]], self.rows.weight, searched[i]
            ) / GRADIENT_SHRINK
        memset(&self.packed_neg_gradient[n], 0, LANES * sizeof(double))
        return 0

    cdef int choose_rows(self) except -1 nogil:
        """The same draw as the bag's, so that these rows are inside it."""
        cdef uint64_t limit = <uint64_t>(self.search_share * DRAW_RANGE)
        cdef Py_ssize_t n = 0, i
        for i in range(self.rows.n_train):
            self.searched[n] = i
            n += self.search_share >= 1 or row_draw(self.rows.key[i], self.rows.round_key) < limit
        self.n_searched = n
        if n + BLOCK > self.packed_weight.shape[0]:
            with gil:
                self.make_room(n)
        if self.rows.weight != NULL:
            for i in range(n):
                self.packed_weight[i] = self.rows.weight[self.searched[i]]
        return 0

    cdef int search(self) except -1 nogil:
        cdef Py_ssize_t n = self.n_active + 1, step, j
        cdef double stride = self.first_stride, along, length
        cdef int64_t best_edge = 0
        memset(&self.v[0], 0, n * sizeof(double))
        self.measure(True)
        length = self.gradient_length(0.0)
        for j in range(n):
            self.v[j] = (
                self.sums[j] / length + self.start_noise * draw_normal(&self.stream) / sqrt(n)
            )
        if self.interactions is not None:
            self.bar_inputs()
        for step in range(self.n_steps + 1):
            self.project()
            self.measure(step < self.n_steps)
            if step == 0 or self.sums[n] > best_edge:
                best_edge = self.sums[n]
                memcpy(&self.best[0], &self.v[0], n * sizeof(double))
            along = 0
            for j in range(n):
                self.sums[j] *= 1 - self.is_barred[j]
                along += self.sums[j] * self.v[j]
            length = self.gradient_length(along)
            for j in range(n):
                self.v[j] += stride * (self.sums[j] - along * self.v[j]) / length
            stride *= self.stride_decay
        return 0

    cdef void bar_inputs(self) noexcept nogil:
        """The two largest of v that may interact settle the group. Others then join in turn."""
        cdef Py_ssize_t step, largest, j
        memset(&self.is_barred[0], 1, self.n_active)
        for step in range(2):
            largest = -1
            for j in range(self.n_active):
                if self.is_barred[j] and self.interactions.allows(step, self.active[j]):
                    if largest < 0 or fabs(self.v[j]) > fabs(self.v[largest]):
                        largest = j
            if largest < 0:
                return
            self.is_barred[largest] = False
            self.interactions.take(step, self.active[largest], step + 1)
        for j in range(self.n_active):
            if self.interactions.allows(2, self.active[j]):
                self.is_barred[j] = False
                self.interactions.take(2, self.active[j], 2)

    cdef double gradient_length(self, double along) noexcept nogil:
        """After taking away its component along v."""
        cdef double total = 1.0, across
        cdef Py_ssize_t j
        for j in range(self.n_active + 1):
            across = self.sums[j] - along * self.v[j]
            total += across * across
        return sqrt(total)

    cdef void project(self) noexcept nogil:
        """Onto the unit sphere, within the constraints."""
        cdef double total = 0
        cdef Py_ssize_t j
        for j in range(self.n_active + 1):
            if self.is_barred[j] or (
                j < self.n_active and self.v[j] * self.constraint[self.active[j]] < 0
            ):
                self.v[j] = 0
            total += self.v[j] * self.v[j]
        for j in range(self.n_active + 1):
            self.v[j] /= sqrt(total + 1e-300)

    cdef int measure(self, bint with_gradient) except -1 nogil:
        cdef Py_ssize_t first
        memset(&self.sums[0], 0, (self.n_active + 2) * sizeof(int64_t))
        for first from 0 <= first < self.n_searched by BLOCK:
            self.measure_block(first, with_gradient)
            if first % (64 * BLOCK) == 63 * BLOCK:
                self.comm.poll()
        return self.comm.allreduce_sum(&self.sums[0], self.n_active + 2)

    @cython.final
    cdef void measure_block(self, Py_ssize_t first, bint with_gradient) noexcept nogil:
        cdef float u[BLOCK]
        cdef float t[BLOCK]
        cdef const float* h = t
        cdef double force[BLOCK]
        cdef const float* z = &self.packed[first * self.n_active]
        cdef const double* neg_gradient = &self.packed_neg_gradient[first]
        cdef const double* weight = NULL if self.rows.weight == NULL else &self.packed_weight[first]
        cdef Py_ssize_t n = min(BLOCK, (self.n_searched - first + LANES - 1) // LANES * LANES), i, j
        cdef int64_t edge = 0, bias = 0, one
        cdef double scale = self.search_slope / INPUT_GRID
        cdef float a = self.search_slope * self.v[self.n_active], b, c, d
        for i in range(n):
            u[i] = a
        for j in range(0, self.n_active - 3, 4):
            a, b = scale * self.v[j], scale * self.v[j + 1]
            c, d = scale * self.v[j + 2], scale * self.v[j + 3]
            for i in range(j * BLOCK, j * BLOCK + n):
                u[i - j * BLOCK] += (
                    (a * z[i] + b * z[i + BLOCK]) + (c * z[i + 2 * BLOCK] + d * z[i + 3 * BLOCK])
                )
        for j in range(self.n_active - self.n_active % 4, self.n_active):
            a = scale * self.v[j]
            for i in range(n):
                u[i] += a * z[j * BLOCK + i]
        for i in range(n):
            t[i] = rough_tanh(u[i])
        if self.slope == 0:
            for i in range(n):
                u[i] = <float>1 if u[i] > <float>0 else <float>-1
            h = u
        for i in range(n):
            edge += weighted(neg_gradient[i] * h[i], weight, i)
        self.sums[self.n_active + 1] += edge
        if not with_gradient:
            return
        for i in range(n):
            one = weighted(neg_gradient[i] * (<float>1 - t[i] * t[i]), weight, i)
            force[i] = from_fixed(one)
            bias += one
        self.sums[self.n_active] += bias * <int64_t>INPUT_GRID
        for j in range(self.n_active):
            self.sums[j] += <int64_t>exact_dot(force, z + j * BLOCK, n)

    cdef int find_weight(self, double* weight_out) except -1 nogil:
        cdef const double* h = &self.h[0]
        cdef const double* weight = self.rows.weight
        cdef int64_t edge = 0, total = 0, mean = 0, absolute = 0, square = 0
        cdef double neg_gradient, hessian
        cdef Py_ssize_t i
        for i in range(self.rows.n_train):
            neg_gradient = unweighted(self.rows.neg_gradient[i], weight, i)
            hessian = unweighted(self.rows.hessian[i], weight, i)
            edge += weighted(neg_gradient * h[i], weight, i)
            total += self.rows.hessian[i]
            mean += weighted(hessian * h[i], weight, i)
            absolute += weighted(hessian * fabs(h[i]), weight, i)
            square += weighted(hessian * h[i] * h[i], weight, i)
        self.step_sums = StepSums(edge, total, mean, absolute, square)
        self.comm.allreduce_sum(&self.step_sums, 5)
        # A negative weight would turn the constraints round.
        weight_out[0] = on_grid(self.learning_rate * max(self.step(self.step_sums), 0.0))
        return 0

    cdef double step(self, StepSums sums) noexcept nogil:
        return self.loss.step(sums)

    def take_terms(self):
        directions = self.directions.take().reshape(-1, self.stored.shape[0] + 1)
        return LinearRecords(directions, self.weights.take(), self.slope)


@cython.final
cdef class SigmoidLearner(LinearLearner):
    """The paper's sigmoid, tanh(4u)."""

    def __init__(self, Loss loss, ScaledColumns columns, Config config):
        LinearLearner.__init__(self, loss, columns, config)
        self.slope = self.search_slope = 4.0


@cython.final
cdef class SmoothLearner(LinearLearner):
    """Gentler sigmoids with Newton steps, in which the thresholds absorb the mean of h."""

    def __init__(self, Loss loss, ScaledColumns columns, Config config):
        LinearLearner.__init__(self, loss, columns, config)
        self.slope = self.search_slope = 1.0
        self.n_steps = 6
        self.start_noise, self.first_stride, self.stride_decay = 0.8, 0.5, 0.8

    cdef double step(self, StepSums sums) noexcept nogil:
        cdef double spread = sums.square - sums.mean * (sums.mean / (sums.hessian + 1.0))
        return min(sums.edge / (spread + 0.01 * sums.hessian + 1.0), 2.0) * self.loss.newton_share
