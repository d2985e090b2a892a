/* Vector steps that compilers do not find by themselves. Each is written once, in vectors.h's terms. */
#ifndef ORBOOST_SIMD_H
#define ORBOOST_SIMD_H

#include "vectors.h"

/* Runs over n values, a vector at a time. */
#define EACH(k, n, Vector, Value) for (k = 0; k < (n); k += sizeof(Vector) / sizeof(Value))

static inline void prefetch(const void *address) {
#ifdef ORBOOST_X86
    _mm_prefetch((const char *)address, _MM_HINT_T0);
#elif defined(__GNUC__)
    __builtin_prefetch(address);
#endif
}

/* ---- Eight fits side by side ---- */

/* total[k] += x * values[k], for eight k. */
static inline void add_scaled(double *total, double x, const double *values) {
    size_t k;
    EACH(k, 8, Doubles, double) {
        Doubles term = doubles_mul(doubles_of(x), doubles_at(values + k));
        doubles_put(total + k, doubles_add(doubles_at(total + k), term));
    }
}

/* The same with each product rounded to an integer, by adding `rounder` as to_fixed does. */
static inline void add_rounded(int64_t *total, double x, const double *values, double rounder) {
    size_t k;
    EACH(k, 8, Doubles, double) {
        Doubles offset = doubles_of(rounder), term = doubles_mul(doubles_of(x), doubles_at(values + k));
        Words whole = words_sub(doubles_bits(doubles_add(term, offset)), doubles_bits(offset));
        words_put(total + k, words_add(words_at(total + k), whole));
    }
}

/* Four rows, each with eight weights w and n times eight values x. For each j <= i, this adds the sum over
   the rows of w * x[i] * x[j] to entry i * (i + 1) / 2 + j of `sums`. The rows' w and x follow one another. */
static inline void add_four_products(const float *w, const float *x, size_t n, float *sums) {
    size_t k, i, j, row = 8 * n;
    EACH(k, 8, Floats, float) {
        float *sum = sums + k;
        for (i = 0; i < n; i++) {
            const float *at = x + 8 * i + k;
            Floats a = floats_mul(floats_at(w + k), floats_at(at));
            Floats b = floats_mul(floats_at(w + 8 + k), floats_at(at + row));
            Floats c = floats_mul(floats_at(w + 16 + k), floats_at(at + 2 * row));
            Floats d = floats_mul(floats_at(w + 24 + k), floats_at(at + 3 * row));
            for (j = 0, at = x + k; j <= i; j++, at += 8, sum += 8) {
                Floats first = floats_add(floats_mul(a, floats_at(at)), floats_mul(b, floats_at(at + row)));
                Floats second = floats_add(floats_mul(c, floats_at(at + 2 * row)), floats_mul(d, floats_at(at + 3 * row)));
                floats_put(sum, floats_add(floats_at(sum), floats_add(first, second)));
            }
        }
    }
}

/* total[i] += w * values[i], for n times eight values and eight w. */
static inline void add_weighted(float *total, const float *w, const float *values, size_t n) {
    size_t k, i;
    EACH(k, 8, Floats, float) {
        Floats weight = floats_at(w + k);
        for (i = k; i < 8 * n; i += 8)
            floats_put(total + i, floats_add(floats_at(total + i), floats_mul(weight, floats_at(values + i))));
    }
}

/* The sum over j < n of entry (i, j) of those `sums` times values[j], for eight fits. */
static inline void multiply_row_of_sums(const float *sums, size_t i, const float *values, size_t n, float *product) {
    size_t k, j;
    EACH(k, 8, Floats, float) {
        Floats total = floats_of(0);
        for (j = 0; j < n; j++) {
            size_t entry = j < i ? i * (i + 1) / 2 + j : j * (j + 1) / 2 + i;
            total = floats_add(total, floats_mul(floats_at(sums + 8 * entry + k), floats_at(values + 8 * j + k)));
        }
        floats_put(product + k, total);
    }
}

/* ---- Sets of 256 rows, in 32 bytes: row 32 * b + i is bit b of byte i ---- */

/* A wider set is several of those, one after another. Its `width` in bytes must be a constant, so that
   the loops unroll. */
#define WIDEST_SET 128

/* The rows whose bin - wrap is at least `first`, counted in bytes. Each has one byte of `bins`. */
static inline void rows_from_bin(const uint8_t *bins, uint8_t wrap, uint8_t first, uint8_t *rows) {
    /* Processors compare signed bytes, so both sides are moved by 128. */
    Words offset = bytes_of(128 - wrap), last_left = bytes_of(first - 129);
    size_t k;
    int b;
    EACH(k, 32, Words, uint8_t) {
        Words set = words_of(0);
        for (b = 7; b >= 0; b--) {
            Words passes = bytes_above(bytes_add(words_at(bins + 32 * b + k), offset), last_left);
            set = bytes_sub(bytes_add(set, set), passes);
        }
        words_put(rows + k, set);
    }
}

/* rows = inner | (outer & test) */
static inline void split_rows(
    const uint8_t *outer, const uint8_t *inner, const uint8_t *test, uint8_t *rows, size_t width
) {
    size_t k;
    EACH(k, width, Words, uint8_t)
        words_put(rows + k, words_or(words_at(inner + k), words_and(words_at(outer + k), words_at(test + k))));
}

/* For each b below n_bits, set b of `by_bit` is the exclusive or of sets[i], over the multiples i of 2**b
   between 0 and n. */
static inline void flip_at_multiples(const uint8_t *sets, size_t n, int n_bits, uint8_t *by_bit, size_t width) {
    Words rows[WIDEST_SET / sizeof(Words)];
    size_t k, i, n_words = width / sizeof(Words);
    for (k = 0; k < n_words; k++) rows[k] = words_of(0);
    while (n_bits--) {
        for (i = (size_t)1 << n_bits; i < n; i += (size_t)2 << n_bits)
            for (k = 0; k < n_words; k++) rows[k] = words_xor(rows[k], words_at(sets + width * i + sizeof(Words) * k));
        for (k = 0; k < n_words; k++) words_put(by_bit + width * n_bits + sizeof(Words) * k, rows[k]);
    }
}

#define SWAP_BITS(a, b, shift, mask) { \
    Words moved = words_and(words_xor(words_right(a, shift), b), words_of(mask)); \
    b = words_xor(b, moved); \
    a = words_xor(a, words_left(moved, shift)); \
}

/* A byte for each row, whose bit b says whether it is in the set at sets[b] + offset: a transposition of
   8 by 8 bits. */
static inline void number_rows(const uint8_t **sets, size_t offset, uint8_t *numbers) {
    size_t k;
    int b;
    EACH(k, 32, Words, uint8_t) {
        Words w[8];
        for (b = 0; b < 8; b++) w[b] = words_at(sets[b] + offset + k);
        for (b = 0; b < 8; b += 2) SWAP_BITS(w[b], w[b + 1], 1, 0x5555555555555555ULL)
        for (b = 0; b < 4; b++) SWAP_BITS(w[b + (b & 2)], w[b + (b & 2) + 2], 2, 0x3333333333333333ULL)
        for (b = 0; b < 4; b++) SWAP_BITS(w[b], w[b + 4], 4, 0x0F0F0F0F0F0F0F0FULL)
        for (b = 0; b < 8; b++) words_put(numbers + 32 * b + k, w[b]);
    }
}

/* Looks up n bytes, a multiple of 128, in a table of up to 256, and adds what it finds to sums of 16 bits:
   byte 2 * i's to even[i], and the next one's to odd[i]. The table is in pieces of 16 bytes. Each piece but
   those at 0 and 128 is stored as its exclusive or with the one before, since a byte meets every piece of
   its half up to its own. It does nothing on a processor with no look-up, where it is never called. */
static inline void add_looked_up(
    const uint8_t *pieces, size_t n_pieces, const uint8_t *bytes, uint16_t *even, uint16_t *odd, size_t n
) {
#if ORBOOST_LOOKS_UP
    const Words low_bytes = words_of(0x00FF00FF00FF00FFULL), sixteen = bytes_of(16);
    size_t first, half, piece, k;
    for (first = 0; first < n; first += 4 * sizeof(Words)) {
        Words found[4], index[4];
        for (k = 0; k < 4; k++) found[k] = words_of(0);
        for (half = 0; half < n_pieces; half += 8) {
            size_t stop = half + 8 < n_pieces ? half + 8 : n_pieces;
            for (k = 0; k < 4; k++) index[k] = words_xor(words_at(bytes + first + k * sizeof(Words)), bytes_of(16 * half));
            for (piece = half; piece < stop; piece++) {
                Words table = table_at(pieces + 16 * piece);
                for (k = 0; k < 4; k++) {
                    found[k] = words_xor(found[k], bytes_look_up(table, index[k]));
                    index[k] = bytes_sub_saturated(index[k], sixteen);
                }
            }
        }
        for (k = 0; k < 4; k++) {
            size_t at = (first + k * sizeof(Words)) / 2;
            words_put(even + at, words_add(words_at(even + at), words_and(found[k], low_bytes)));
            words_put(odd + at, words_add(words_at(odd + at), words_and(words_right(found[k], 8), low_bytes)));
        }
    }
#endif
}

/* sides[i] is 1 if bit bins[i] of a 32-byte set is on, else 0. n is a multiple of 32. It needs a look-up
   in a table, which each processor spells in its own way, and SSE2 lacks. */
static inline void find_in_set(const uint8_t *bins, const uint8_t *set, uint8_t *sides, size_t n) {
    size_t i;
#if defined(ORBOOST_X86) && defined(__AVX2__)
    const __m256i low = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)set));
    const __m256i high = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)(set + 16)));
    const __m256i bits = words_of(0x8040201008040201ULL), fifteen = bytes_of(15);
    for (i = 0; i < n; i += 32) {
        __m256i bin = words_at(bins + i), place = words_and(_mm256_srli_epi16(bin, 3), fifteen);
        __m256i byte = _mm256_blendv_epi8(
            _mm256_shuffle_epi8(low, place), _mm256_shuffle_epi8(high, place), bin);
        __m256i bit = _mm256_shuffle_epi8(bits, words_and(bin, fifteen));
        words_put(sides + i, _mm256_min_epu8(words_and(byte, bit), bytes_of(1)));
    }
#elif defined(ORBOOST_NEON)
    const uint8x16x2_t table = {{vld1q_u8(set), vld1q_u8(set + 16)}};
    for (i = 0; i < n; i += 16) {
        uint8x16_t bin = vld1q_u8(bins + i), byte = vqtbl2q_u8(table, vshrq_n_u8(bin, 3));
        int8x16_t shift = vnegq_s8(vreinterpretq_s8_u8(vandq_u8(bin, vdupq_n_u8(7))));
        vst1q_u8(sides + i, vandq_u8(vshlq_u8(byte, shift), vdupq_n_u8(1)));
    }
#else
    for (i = 0; i < n; i++) sides[i] = (set[bins[i] >> 3] >> (bins[i] & 7)) & 1;
#endif
}

#endif
