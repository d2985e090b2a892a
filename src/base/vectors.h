/* The widest vectors that the build may use, under one set of names. simd.h writes each step once in
   these. Every operation acts on each lane alone and none is fused, so all four give the same bits. */
#ifndef ORBOOST_VECTORS_H
#define ORBOOST_VECTORS_H

#include "platform.h"

#if defined(ORBOOST_X86)
#ifdef __AVX2__
#include <immintrin.h>
#define X86(name) _mm256_##name
#define X86_BITS(name) _mm256_##name##si256
typedef __m256 Floats;
typedef __m256d Doubles;
typedef __m256i Words;
#else
#define X86(name) _mm_##name
#define X86_BITS(name) _mm_##name##si128
typedef __m128 Floats;
typedef __m128d Doubles;
typedef __m128i Words;
#endif
#define floats_at X86(loadu_ps)
#define floats_put X86(storeu_ps)
#define floats_of X86(set1_ps)
#define floats_add X86(add_ps)
#define floats_sub X86(sub_ps)
#define floats_mul X86(mul_ps)
#define doubles_at X86(loadu_pd)
#define doubles_put X86(storeu_pd)
#define doubles_of X86(set1_pd)
#define doubles_add X86(add_pd)
#define doubles_mul X86(mul_pd)
#define doubles_bits X86_BITS(castpd_)
#define words_at(place) X86_BITS(loadu_)((const Words *)(place))
#define words_put(place, value) X86_BITS(storeu_)((Words *)(place), value)
#define words_of(value) X86(set1_epi64x)((long long)(value))
#define words_add X86(add_epi64)
#define words_sub X86(sub_epi64)
#define words_and X86_BITS(and_)
#define words_or X86_BITS(or_)
#define words_xor X86_BITS(xor_)
#define words_left X86(slli_epi64)
#define words_right X86(srli_epi64)
/* These take a vector of words as one of bytes. A comparison is signed, and gives 0 or 255. */
#define bytes_of(value) X86(set1_epi8)((char)(value))
#define bytes_add X86(add_epi8)
#define bytes_sub X86(sub_epi8)
#define bytes_above X86(cmpgt_epi8)
#ifdef __AVX2__
/* A look-up in a table of 16 bytes, by an index's low four bits. A negative index gives 0. SSE2 has none. */
#define ORBOOST_LOOKS_UP 1
#define table_at(place) _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)(place)))
#define bytes_look_up _mm256_shuffle_epi8
#define bytes_sub_saturated _mm256_subs_epi8
#endif

#elif defined(ORBOOST_NEON)
typedef float32x4_t Floats;
typedef float64x2_t Doubles;
typedef uint64x2_t Words;
#define floats_at vld1q_f32
#define floats_put vst1q_f32
#define floats_of vdupq_n_f32
#define floats_add vaddq_f32
#define floats_sub vsubq_f32
#define floats_mul vmulq_f32
#define doubles_at vld1q_f64
#define doubles_put vst1q_f64
#define doubles_of vdupq_n_f64
#define doubles_add vaddq_f64
#define doubles_mul vmulq_f64
#define doubles_bits vreinterpretq_u64_f64
#define words_at(place) vreinterpretq_u64_u8(vld1q_u8((const uint8_t *)(place)))
#define words_put(place, value) vst1q_u8((uint8_t *)(place), vreinterpretq_u8_u64(value))
#define words_of vdupq_n_u64
#define words_add vaddq_u64
#define words_sub vsubq_u64
#define words_and vandq_u64
#define words_or vorrq_u64
#define words_xor veorq_u64
#define words_left vshlq_n_u64
#define words_right vshrq_n_u64
#define SIGNED_BYTES vreinterpretq_s8_u64
#define bytes_of(value) vreinterpretq_u64_u8(vdupq_n_u8((uint8_t)(value)))
#define bytes_add(a, b) vreinterpretq_u64_s8(vaddq_s8(SIGNED_BYTES(a), SIGNED_BYTES(b)))
#define bytes_sub(a, b) vreinterpretq_u64_s8(vsubq_s8(SIGNED_BYTES(a), SIGNED_BYTES(b)))
#define bytes_above(a, b) vreinterpretq_u64_u8(vcgtq_s8(SIGNED_BYTES(a), SIGNED_BYTES(b)))
#define ORBOOST_LOOKS_UP 1
#define table_at words_at
#define bytes_look_up(table, index) vreinterpretq_u64_u8( \
    vqtbl1q_u8(vreinterpretq_u8_u64(table), vreinterpretq_u8_u64(words_and(index, bytes_of(0x8F)))))
#define bytes_sub_saturated(a, b) vreinterpretq_u64_s8(vqsubq_s8(SIGNED_BYTES(a), SIGNED_BYTES(b)))

#else /* any other processor: one lane */
typedef float Floats;
typedef double Doubles;
typedef uint64_t Words;
#define floats_at(place) (*(place))
#define floats_put(place, value) (*(place) = (value))
#define floats_of(value) (value)
#define floats_add(a, b) ((a) + (b))
#define floats_sub(a, b) ((a) - (b))
#define floats_mul(a, b) ((a) * (b))
#define doubles_at floats_at
#define doubles_put floats_put
#define doubles_of floats_of
#define doubles_add floats_add
#define doubles_mul floats_mul
#define doubles_bits(value) ((Words)bits_of(value))
static inline Words words_at(const void *place) {
    Words value;
    memcpy(&value, place, sizeof value);
    return value;
}
static inline void words_put(void *place, Words value) { memcpy(place, &value, sizeof value); }
#define words_of(value) ((Words)(value))
#define words_add floats_add
#define words_sub floats_sub
#define words_and(a, b) ((a) & (b))
#define words_or(a, b) ((a) | (b))
#define words_xor(a, b) ((a) ^ (b))
#define words_left(a, n) ((a) << (n))
#define words_right(a, n) ((a) >> (n))
#define bytes_of(value) ((uint8_t)(value) * 0x0101010101010101ULL)
#define EACH_BYTE(name, result) \
    static inline Words name(Words first, Words second) { \
        Words all = 0; \
        int at; \
        for (at = 0; at < 64; at += 8) { \
            int8_t a = (int8_t)(first >> at), b = (int8_t)(second >> at); \
            all |= (Words)(uint8_t)(result) << at; \
        } \
        return all; \
    }
EACH_BYTE(bytes_add, a + b)
EACH_BYTE(bytes_sub, a - b)
EACH_BYTE(bytes_above, -(a > b))
#endif

#ifndef ORBOOST_LOOKS_UP
#define ORBOOST_LOOKS_UP 0
#endif

#endif
