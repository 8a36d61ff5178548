// SIMD operations on the widest vector type of the target instruction set. Each function also accepts a
// scalar double, so that one formula serves both a block of rows and a single row.
#pragma once

#include <array>
#include <bit>
#include <numbers>
#include <utility>

#include "base/types.hpp"

namespace fastsgd::simd {

#if defined(__AVX512F__)
inline constexpr int kBytes = 64;
#elif defined(__AVX__)
inline constexpr int kBytes = 32;
#else
inline constexpr int kBytes = 16;
#endif

template <class T, int Bytes = kBytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));
};
using Pack = VectorOf<double>::type;
inline constexpr int kLanes = kBytes / sizeof(double);

// Unlike memcpy, this stays one instruction under AddressSanitizer.
template <class V>
struct [[gnu::packed, gnu::may_alias]] Unaligned {
  V value;
};
template <class V = Pack, class T>
inline V load(const T* from) {
  return reinterpret_cast<const Unaligned<V>*>(from)->value;
}
template <class V, class T>
inline void store(T* to, V v) {
  reinterpret_cast<Unaligned<V>*>(to)->value = v;
}
template <class T>
inline Pack load_as_doubles(const void* from) {
#if defined(__AVX512F__)  // GCC would emit three shuffles
  if constexpr (std::is_same_v<T, std::uint8_t>)
    return _mm512_cvtepi64_pd(_mm512_cvtepu8_epi64(_mm_loadl_epi64(static_cast<const __m128i*>(from))));
#elif defined(__AVX2__)
  if constexpr (std::is_same_v<T, std::uint8_t>)
    return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_loadu_si32(from)));
#endif
  const auto narrow = load<typename VectorOf<T, kLanes * sizeof(T)>::type>(from);
  if constexpr (sizeof(T) < 4) {  // GCC converts these lane by lane unless they are widened first
    return __builtin_convertvector(__builtin_convertvector(narrow, VectorOf<std::int32_t, kLanes * 4>::type),
                                   Pack);
  } else {
    return __builtin_convertvector(narrow, Pack);
  }
}
// Each lane of `v` must be an integer in [0, 255].
inline void store_as_bytes(std::uint8_t* to, Pack v) {
#if defined(__AVX512F__)
  _mm_storeu_si64(to, _mm512_cvtepi64_epi8(_mm512_cvttpd_epi64(v)));
#elif defined(__AVX2__)
  _mm_storeu_si32(to, _mm_shuffle_epi8(_mm256_cvttpd_epi32(v), _mm_cvtsi32_si128(0x0c080400)));
#else
  for (int l = 0; l < kLanes; ++l) to[l] = static_cast<std::uint8_t>(v[l]);
#endif
}
template <class V = Pack>
inline V broadcast(double value) {
  return value - V{};
}

template <class V>
inline V max(V a, V b) {
  return a > b ? a : b;
}
template <class V>
inline V min(V a, V b) {
  return a < b ? a : b;
}
template <class V>
inline V abs(V a) {
  return max(a, -a);
}
template <class V>
inline V clamp(V a, double low, double high) {
  return min(max(a, broadcast<V>(low)), broadcast<V>(high));
}
// Rounds to the nearest integer. Requires |v| < 2^51.
inline Pack round(Pack v) { return (v + 0x1.8p52) - 0x1.8p52; }

using Lanes = Eigen::Array<double, kLanes, 1>;
inline double sum(Pack v) { return Lanes(reinterpret_cast<const double*>(&v)).sum(); }
// Eigen's sum of mapped memory starts at an aligned address, so its rounding would depend on the allocator.
inline double sum(const double* values, Index count) {
  Pack total{};
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) total += load(values + i);
  double tail_sum = 0;
  for (; i < count; ++i) tail_sum += values[i];
  return sum(total) + tail_sum;
}
inline double log(double x) { return std::log(x); }
[[gnu::flatten]] inline Pack log(Pack v) {
  Lanes lanes;
  store(lanes.data(), v);
  lanes = lanes.log();
  return load(lanes.data());
}

// log(1 + x), given reciprocal = 1 / (1 + x). The second term corrects the rounding error of 1 + x.
template <class V>
inline V log1p(V x, V reciprocal) {
  const V rounded = 1.0 + x;
  return log(rounded) + (x - (rounded - 1.0)) * reciprocal;
}

// sum_i coefficient(First + i) x^i over Count terms, a power of two. Estrin's scheme has low latency.
template <int Count, int First = 0, class V, class Coefficient>
inline V evaluate_polynomial(V x, Coefficient coefficient) {
  if constexpr (Count == 1) {
    return broadcast<V>(coefficient(First));
  } else {
    V power = x;
    for (int degree = 1; degree < Count / 2; degree *= 2) power *= power;
    return evaluate_polynomial<Count / 2, First>(x, coefficient) +
           power * evaluate_polynomial<Count / 2, First + Count / 2>(x, coefficient);
  }
}

inline constexpr auto kInverseFactorials = [] {
  std::array<double, 14> values{1};
  for (int i = 1; i < 14; ++i) values[i] = values[i - 1] / i;
  return values;
}();

// Products of values below e^-300 are denormal and slow, as are the values themselves below e^-708.
inline constexpr double kMinFactorLog = -300, kMinNormalLog = -708;

// Returns 0 where x < min_exponent.
inline double exp(double x, double min_exponent = kMinFactorLog) {
  return x < min_exponent ? 0 : std::exp(x);
}
// 2^k e^r, where |r| <= log(2) / 2 and the series ends at r^13. Accurate to 1 ulp. It omits the division and
// the handling of denormal results that make Eigen's exp slower.
inline Pack exp(Pack x, double min_exponent = kMinFactorLog) {
  const Pack clamped = max(broadcast(min_exponent), min(broadcast(710), x));
  const Pack biased = clamped * std::numbers::log2e + (0x1.8p52 + 1023), k = biased - (0x1.8p52 + 1023);
  const Pack r = clamped - k * 0x1.62e42fefa38p-1 - k * 0x1.ef35793c7673p-45;  // log(2), in two parts
  const auto term = [](int i) { return kInverseFactorials[i]; };
  const Pack r2 = r * r, r4 = r2 * r2;
  const Pack series =
      1.0 + (r + r2 * (evaluate_polynomial<8, 2>(r, term) + r4 * r4 * evaluate_polynomial<4, 10>(r, term)));
  const auto power = std::bit_cast<Pack>(std::bit_cast<VectorOf<std::uint64_t>::type>(biased) << 52);
  return x < min_exponent ? Pack{} : series * power;
}

namespace detail {
template <int Offset, size_t... Lane>
inline Pack deinterleave(Pack a, Pack b, std::index_sequence<Lane...>) {
  return __builtin_shufflevector(a, b, (2 * Lane + Offset)...);
}
}  // namespace detail
inline Pack select_even_lanes(Pack a, Pack b) {
  return detail::deinterleave<0>(a, b, std::make_index_sequence<kLanes>{});
}
inline Pack select_odd_lanes(Pack a, Pack b) {
  return detail::deinterleave<1>(a, b, std::make_index_sequence<kLanes>{});
}

// Lane i of the result is the sum of packs[i].
template <int Count = kLanes>
inline Pack sum_each(const Pack* packs) {
  if constexpr (Count == 1) {
    return packs[0];
  } else {
    const Pack a = sum_each<Count / 2>(packs), b = sum_each<Count / 2>(packs + Count / 2);
    return select_even_lanes(a, b) + select_odd_lanes(a, b);
  }
}

inline void transpose(Pack (&packs)[kLanes]) {
#pragma GCC unroll 3
  for (int stage = 1; stage < kLanes; stage *= 2) {
    Pack next[kLanes];
    for (int i = 0; i < kLanes / 2; ++i) {
      next[i] = select_even_lanes(packs[2 * i], packs[2 * i + 1]);
      next[i + kLanes / 2] = select_odd_lanes(packs[2 * i], packs[2 * i + 1]);
    }
    for (int i = 0; i < kLanes; ++i) packs[i] = next[i];
  }
}

// Bit i is set where lane i is not zero (NaN included).
inline unsigned get_nonzero_mask(Pack v) {
#if defined(__AVX512F__)
  return _mm512_cmp_pd_mask(v, Pack{}, _CMP_NEQ_UQ);
#elif defined(__AVX__)
  return _mm256_movemask_pd(_mm256_cmp_pd(v, Pack{}, _CMP_NEQ_UQ));
#else
  return unsigned{v[0] != 0} | unsigned{v[1] != 0} << 1;
#endif
}

// Bit i is set where a[i] > b[i].
inline unsigned get_greater_mask(Pack a, Pack b) {
#if defined(__AVX512F__)
  return _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ);
#else
  return get_nonzero_mask(a > b ? broadcast(1) : Pack{});
#endif
}

// Stops the compiler from packing a sum of gathered terms into a vector, which is slower.
template <class T>
inline void keep_scalar([[maybe_unused]] T& value) {
#if defined(__x86_64__)
  asm("" : "+x"(value));
#endif
}

// GCC treats a function that only prefetches as free of side effects and removes calls to it. The asm
// statement prevents that.
inline void prefetch(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

template <class T>
inline void prefetch(const T* first, Index count) {
  for (Index i = 0; i < count; i += 64 / sizeof(T)) prefetch(first + i);
}

// Calls visit with std::integral_constant<int, count>, for count in 1..MaxCount.
template <int MaxCount, class Visit>
inline void dispatch_constant(Index count, Visit&& visit) {
  if constexpr (MaxCount > 1) {
    if (count < MaxCount) return dispatch_constant<MaxCount - 1>(count, visit);
  }
  visit(std::integral_constant<int, MaxCount>{});
}

// The size of the next chunk when `remaining` items are split into chunks of at most `max_size`. Avoids a
// small last chunk.
constexpr Index choose_chunk_size(Index remaining, Index max_size) {
  if (remaining <= max_size || remaining >= 3 * max_size) return std::min(remaining, max_size);
  return remaining <= 2 * max_size ? (remaining + 1) / 2 : (remaining + 2) / 3;
}

}  // namespace fastsgd::simd
