# Prediction works on blocks of rows, copied feature by feature into a tile of doubles. The arrays
# have been checked by the time they get here.
#
# Takes from
#   base/numerics: on_grid
#   learners/binning: SortedCuts, load_column
#   learners/linear: Input, evaluate_term, standardise
#   inference/forest: Forest, TILE, next_batch


@cython.final
cdef class Predictor:
    """Adds up an ensemble's terms for rows of raw feature values."""

    cdef const int64_t[::1] features  # the one in each slot of the tile
    cdef Forest forest
    # Folded stumps: a slot's table holds the value when missing, then one for each gap in its cuts.
    cdef const int64_t[::1] table_slots
    cdef const Py_ssize_t[::1] table_starts
    cdef SortedCuts table_cuts
    cdef const double[::1] table_values
    cdef const Input[::1] inputs  # their `feature` is a slot
    cdef const int32_t[::1] in_order  # 0, 1, 2 and so on
    cdef const double[:, ::1] directions
    cdef const double[::1] term_weights, slopes

    def __init__(self, features, Forest forest not None, tables, linear):
        self.features, self.forest = features, forest
        self.table_slots, self.table_starts, cuts, self.table_values = tables
        self.table_cuts = SortedCuts(cuts, self.table_starts, 2)
        self.inputs, self.directions, self.term_weights, self.slopes = linear
        self.in_order = np.arange(len(self.inputs) + 1, dtype=np.int32)

    def __call__(self, x, double[::1] potential, bint is_compact):
        # x is a float32 or float64 matrix. If it is compact, it has only the features in use.
        cdef const float[:, :] single
        cdef const double[:, :] full
        cdef bint is_single = x.itemsize == 4
        cdef Py_ssize_t n_rows = potential.shape[0], first, n, slot, column, i
        cdef Py_ssize_t batch_start = 0, batch_rows = next_batch(n_rows)
        cdef Py_ssize_t stride = (min(n_rows, TILE) // 4 + 1) * 4  # keeps the columns aligned
        if is_single:
            single = x
        else:
            full = x
        cdef bytearray scratch = bytearray(
            stride * (8 * self.features.shape[0] + 4 * self.inputs.shape[0]) + 8
            + self.forest.scratch_bytes(batch_rows)
        )
        cdef double* tile = <double*><char*>scratch
        cdef float* z = <float*>(tile + stride * self.features.shape[0])
        cdef uint8_t* sets = <uint8_t*>(z + stride * self.inputs.shape[0])
        with nogil:
            for first from 0 <= first < n_rows by TILE:
                n = min(TILE, n_rows - first)
                for slot in range(self.features.shape[0]):
                    column = slot if is_compact else self.features[slot]
                    if is_single:
                        load_column(single, first, n, column, tile + slot * stride)
                    else:
                        load_column(full, first, n, column, tile + slot * stride)
                for i in range(n):
                    potential[first + i] = 0
                self.add_tables(tile, stride, &potential[first], n)
                if first == batch_start + batch_rows:
                    batch_start, batch_rows = first, next_batch(n_rows - first)
                self.forest.add(
                    tile, stride, sets, &potential[batch_start], first - batch_start, batch_rows
                )
                self.add_linear_terms(tile, z, stride, &potential[first], n)

    cdef void add_tables(
        self, const double* tile, Py_ssize_t stride, double* potential, Py_ssize_t n
    ) noexcept nogil:
        cdef int32_t bins[TILE]
        cdef Py_ssize_t table, i
        for table in range(self.table_slots.shape[0]):
            self.table_cuts.find_bins(table, tile + self.table_slots[table] * stride, n, bins)
            for i in range(n):
                potential[i] += self.table_values[self.table_starts[table] + bins[i]]

    cdef void add_linear_terms(
        self, const double* tile, float* z, Py_ssize_t stride, double* potential, Py_ssize_t n
    ) noexcept nogil:
        cdef double h[TILE]
        cdef Py_ssize_t n_inputs = self.inputs.shape[0], term, j, i
        cdef double weight
        for j in range(n_inputs):
            standardise(&self.inputs[j], tile + self.inputs[j].feature * stride, z + j * stride, n)
        for term in range(self.term_weights.shape[0]):
            evaluate_term(
                &self.directions[term, 0], self.slopes[term], z, stride, &self.in_order[0], n_inputs,
                h, n,
            )
            weight = self.term_weights[term]
            for i in range(n):
                potential[i] += on_grid(weight * h[i])
