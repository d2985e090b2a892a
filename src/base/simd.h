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

/* residual = target - u[0] - v[0] - the sum of u[c] * v[c] over the other coordinates. */
static inline void find_residual(float *residual, float target, const float *u, const float *v, size_t n) {
    size_t k, c;
    EACH(k, 8, Floats, float) {
        Floats left = floats_sub(floats_sub(floats_of(target), floats_at(u + k)), floats_at(v + k));
        for (c = 8 + k; c < 8 * n; c += 8) left = floats_sub(left, floats_mul(floats_at(u + c), floats_at(v + c)));
        floats_put(residual + k, left);
    }
}

/* Eight values for each of some rows: row i's are at first + stride * places[i]. */
typedef struct {
    const float *first;
    size_t stride;
} Gathered;

/* Each of n rows has eight residuals r and then eight weights w in `rows`. This takes step * moved from
   r, and then sets sums to those of w * q * r, w * q * q and w * v. */
static inline void move_and_sum(
    float *rows, const int32_t *places, size_t n, const float *step, Gathered moved, Gathered q,
    Gathered v, float *sums
) {
    size_t k, i;
    EACH(k, 8, Floats, float) {
        Floats by = floats_at(step + k), sum_qr = floats_of(0), sum_qq = sum_qr, sum_v = sum_qr;
        for (i = 0; i < n; i++) {
            size_t place = (size_t)places[i];
            float *row = rows + 16 * i + k;
            Floats r = floats_sub(floats_at(row), floats_mul(by, floats_at(moved.first + moved.stride * place + k)));
            Floats w = floats_at(row + 8), x = floats_at(q.first + q.stride * place + k), wx = floats_mul(w, x);
            floats_put(row, r);
            sum_qr = floats_add(sum_qr, floats_mul(wx, r));
            sum_qq = floats_add(sum_qq, floats_mul(wx, x));
            sum_v = floats_add(sum_v, floats_mul(w, floats_at(v.first + v.stride * place + k)));
        }
        floats_put(sums + k, sum_qr);
        floats_put(sums + 8 + k, sum_qq);
        floats_put(sums + 16 + k, sum_v);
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
