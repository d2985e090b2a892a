# The constants that several files share, Python's among them. Each is defined here alone.
#
# Takes nothing.

cdef enum:
    # Sums over rows are integers, so that their order does not matter. Each is scaled so that a
    # bound on it lies in [2**49, 2**50), which leaves a spare bit below the 2**51 of to_fixed.
    SUM_EXPONENT = 49
    BLOCK = 256             # rows whose scratch values stay in the first-level cache
    BYTE_BINS = 256         # the bins that one byte can number: the missing bin, and MAX_BINS
    MAX_BINS = 255
    MISSING_BIN = 0         # values are in bins 1, 2, ...; a category's bin is its code plus one
    MASK_BYTES = 32         # a set of BYTE_BINS bins, one bit each
    MAX_DEPTH = 12          # of a symmetric tree, whose histograms double with each level
    MAX_LEAVES = 4096       # 2**MAX_DEPTH; a deep tree has no more
    MAX_PATH = 64           # the splits from any tree's root to a leaf, which bounds recursion
    STRATA = 32             # into which rows fall by their keys; a sampled search reads some whole
    CHECKPOINT_ROUNDS = 32  # this often, a loss's state follows from the potentials and thresholds

cdef enum Rule:
    # How a split sends a row to one side.
    MISSING_LEFT = 0
    MISSING_RIGHT = 1
    BY_CATEGORY = 2

cdef enum Combine:
    # How workers combine their buffers of integers.
    SUM = 0
    MAXIMUM = 1
    BEST = 2  # the whole buffer whose first two are the largest, in that order

cdef enum:
    # The `level` of a linear term's input, when it is not a category's code.
    NUMBER_INPUT = -1
    MISSING_INPUT = -2

# Cython has no constants of floating type, so these are C's.
cdef extern from *:
    """
    #define POTENTIAL_GRID 68719476736.0 /* 2**36 */
    #define INPUT_GRID 4096.0            /* 2**12 */
    #define INPUT_LIMIT 8.0
    #define DRAW_RANGE 4294967296.0      /* 2**32 */
    """
    const double POTENTIAL_GRID  # terms are multiples of 1 / this, so potentials add up exactly
    const double INPUT_GRID      # standardised inputs are multiples of 1 / this,
    const double INPUT_LIMIT     # and within plus or minus this, so that a float holds them exactly
    const double DRAW_RANGE      # a row's random key is below this

globals().update(
    BYTE_BINS=BYTE_BINS, MAX_BINS=MAX_BINS, MASK_BYTES=MASK_BYTES, MAX_DEPTH=MAX_DEPTH,
    MAX_LEAVES=MAX_LEAVES, MAX_PATH=MAX_PATH, STRATA=STRATA, CHECKPOINT_ROUNDS=CHECKPOINT_ROUNDS,
    MISSING_LEFT=MISSING_LEFT, MISSING_RIGHT=MISSING_RIGHT, BY_CATEGORY=BY_CATEGORY,
    NUMBER_INPUT=NUMBER_INPUT, MISSING_INPUT=MISSING_INPUT, POTENTIAL_GRID=POTENTIAL_GRID,
    INPUT_GRID=INPUT_GRID, INPUT_LIMIT=INPUT_LIMIT, DRAW_RANGE=DRAW_RANGE, SUM=SUM,
    MAXIMUM=MAXIMUM, BEST=BEST,
)
