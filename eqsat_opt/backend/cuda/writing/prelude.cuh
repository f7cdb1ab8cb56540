// The functions that kernels call. Each paragraph starts with the names it defines, and goes into
// the output only if one of them is used there. A paragraph may use those above it.

// DEVICE: what the helpers share.
#define DEVICE __device__ __forceinline__
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

// u128: the bits of a complex<f64>.
struct __align__(16) u128 { u64 low, high; };

// f16, bf16: halves stay bits until they are computed with, so moving one never changes it.
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

// Word: the type that moves so many bytes in one instruction.
template <int Bytes> struct Word;
template <> struct Word<1> { typedef u8 type; };
template <> struct Word<2> { typedef u16 type; };
template <> struct Word<4> { typedef u32 type; };
template <> struct Word<8> { typedef u64 type; };
template <> struct Word<16> { typedef uint4 type; };

// load, store: move `Width` adjacent elements at once. A simulator can define ON_ACCESS to watch.
#ifndef ON_ACCESS
#define ON_ACCESS(address, bytes, is_store)
#endif
template <int Width, class T> DEVICE void load(T* registers, const T* memory) {
  ON_ACCESS(memory, Width * sizeof(T), false);
  const auto word = *reinterpret_cast<const typename Word<Width * sizeof(T)>::type*>(memory);
  memcpy(registers, &word, sizeof word);
}
template <int Width, class T> DEVICE void store(const T* registers, T* memory) {
  ON_ACCESS(memory, Width * sizeof(T), true);
  typename Word<Width * sizeof(T)>::type word;
  memcpy(&word, registers, sizeof word);
  *reinterpret_cast<decltype(word)*>(memory) = word;
}

// fetch, loaded: with UNALIGNED_INPUTS, an input may start at any of its elements.
template <int Width, class T> DEVICE void fetch(T* registers, const T* memory) {
#ifdef UNALIGNED_INPUTS
#pragma unroll
  for (int at = 0; at < Width; ++at) load<1>(registers + at, memory + at);
#else
  load<Width>(registers, memory);
#endif
}
template <class T> DEVICE T loaded(const T* memory) {
  T x;
  load<1>(&x, memory);
  return x;
}

// rotate: moves each element `count` places to the front, round the end. Registers take only fixed indices.
template <int Width, class T> DEVICE void rotate(T* registers, int count) {
#pragma unroll
  for (int shift = 1; shift < Width; shift *= 2) {
    T moved[Width];
#pragma unroll
    for (int at = 0; at < Width; ++at) {
      const T near = registers[at], far = registers[(at + shift) % Width];
      moved[at] = count & shift ? far : near;
    }
#pragma unroll
    for (int at = 0; at < Width; ++at) registers[at] = moved[at];
  }
}

// bit_cast, bits_of
template <class To, class From> DEVICE To bit_cast(From x) {
  To result;
  memcpy(&result, &x, sizeof result);
  return result;
}
template <class T> DEVICE typename Word<sizeof(T)>::type bits_of(T x) {
  return bit_cast<typename Word<sizeof(T)>::type>(x);
}

// shuffled: the value of the lane whose number differs by `mask`. All lanes of the warp must ask.
template <class T> DEVICE T shuffled(T x, int mask) {
  typedef typename Word<sizeof(T) <= 4 ? 4 : 8>::type Bits;
  return bit_cast<T>(decltype(bits_of(x))(__shfl_xor_sync(0xffffffffu, Bits(bits_of(x)), mask)));
}

// atomic_replace: stores change(old). A small element is swapped as part of its aligned word.
template <int Width, class Change, class T> DEVICE void atomic_replace(Change change, T* memory) {
  ON_ACCESS(memory, sizeof(T), true);
  typedef typename Word<sizeof(T) <= 4 ? 4 : 8>::type Whole;
  typedef typename Word<sizeof(T)>::type Bits;
  const int skipped = reinterpret_cast<u64>(memory) % sizeof(Whole), shift = 8 * skipped;
  Whole* const word = reinterpret_cast<Whole*>(reinterpret_cast<u8*>(memory) - skipped);
  Whole expected, found = *static_cast<volatile Whole*>(word);
  do {
    expected = found;
    const Bits old = Bits(expected >> shift), flipped = old ^ bits_of(change(bit_cast<T>(old)));
    if (flipped) found = atomicCAS(word, expected, expected ^ Whole(flipped) << shift);
  } while (found != expected);
}

// atomic_add: on floats the instruction flushes subnormal numbers, which matters only beside a tiny term.
template <int Width, class T> DEVICE void atomic_add(const T* term, T* memory) {
  ON_ACCESS(memory, sizeof(T), true);
  atomicAdd(memory, *term);
}
template <int Width> DEVICE void atomic_add(const float* term, float* memory) {
  const float x = *term;
  if (fabs(x) < 0x1p-100f) return atomic_replace<1>([x](float old) { return __fadd_rn(old, x); }, memory);
  ON_ACCESS(memory, sizeof(float), true);
  atomicAdd(memory, x);
}

// as_signed: the low `Bits` of x in two's complement.
template <class Signed, int Bits> DEVICE Signed as_signed(typename Word<sizeof(Signed)>::type x) {
  constexpr int spare = 8 * sizeof(Signed) - Bits;
  return Signed(x << spare) >> spare;
}

// larger, smaller
template <class T> DEVICE T larger(T x, T y) { return x > y ? x : y; }
template <class T> DEVICE T smaller(T x, T y) { return x < y ? x : y; }

// is_negative, negated, magnitude: on signed and unsigned integers alike. Negation wraps.
template <class T> DEVICE bool is_negative(T x) { return x != 0 && !(x > 0); }
template <class T> DEVICE T negated(T x) { return T(0 - bits_of(x)); }
template <class T> DEVICE T magnitude(T x) { return is_negative(x) ? negated(x) : x; }

// quotient, leftover: division toward zero that never traps. x / 0 has all bits set, and x % 0 is x.
template <class T> DEVICE T quotient(T x, T y) {
  return y == 0 ? T(-1) : is_negative(y) && y == T(-1) ? negated(x) : x / y;
}
template <class T> DEVICE T leftover(T x, T y) {
  return y == 0 ? x : is_negative(y) && y == T(-1) ? 0 : x % y;
}

// floor_div, ceil_div, floor_mod
template <class T> DEVICE T floor_div(T x, T y) {
  return y == 0 ? 0 : quotient(x, y) - (leftover(x, y) != 0 && is_negative(x) != is_negative(y));
}
template <class T> DEVICE T ceil_div(T x, T y) {
  return y == 0 ? 0 : quotient(x, y) + (leftover(x, y) != 0 && is_negative(x) == is_negative(y));
}
template <class T> DEVICE T floor_mod(T x, T y) { return leftover(x, y) + (leftover(x, y) < 0 ? y : 0); }

// power: of integers, wrapping. A negative exponent gives the reciprocal, rounded toward zero.
template <class T> DEVICE T power(T base, T exponent) {
  if (is_negative(exponent)) return magnitude(base) != 1 ? 0 : exponent & 1 ? base : 1;
  auto result = bits_of(T(1));
  for (auto square = bits_of(base); exponent != 0; exponent >>= 1, square *= square)
    if (exponent & 1) result *= square;
  return result;
}

// shift_left, shift_right: a count beyond the width shifts every bit out.
template <class T> DEVICE T shift_left(T x, u64 count) { return count < 8 * sizeof(T) ? x << count : 0; }
template <class T> DEVICE T shift_right(T x, u64 count) {
  return count < 8 * sizeof(T) ? x >> count : is_negative(x) ? T(-1) : 0;
}

// rounding_shift: a right shift that rounds half up.
template <class T> DEVICE T rounding_shift(T x, u64 count) {
  return count == 0 ? x : shift_right(x, count) + (shift_right(x, count - 1) & 1);
}

// add, subtract, multiply, divide: rounded on their own. The compiler never fuses these intrinsics.
DEVICE float add(float x, float y) { return __fadd_rn(x, y); }
DEVICE double add(double x, double y) { return __dadd_rn(x, y); }
DEVICE float subtract(float x, float y) { return __fsub_rn(x, y); }
DEVICE double subtract(double x, double y) { return __dsub_rn(x, y); }
DEVICE float multiply(float x, float y) { return __fmul_rn(x, y); }
DEVICE double multiply(double x, double y) { return __dmul_rn(x, y); }
DEVICE float divide(float x, float y) { return __fdiv_rn(x, y); }
DEVICE double divide(double x, double y) { return __ddiv_rn(x, y); }

// has_sign, with_sign
template <class T> DEVICE bool has_sign(T x) { return bits_of(x) >> (8 * sizeof(T) - 1); }
template <class T> DEVICE T with_sign(T x, bool is_set) {
  typedef decltype(bits_of(x)) Bits;
  constexpr Bits sign = Bits(1) << (8 * sizeof(T) - 1);
  return bit_cast<T>(Bits(is_set ? bits_of(x) | sign : bits_of(x) & ~sign));
}

// maximum, minimum: NaN wins, and -0.0 is less than 0.0.
template <class T> DEVICE T maximum(T x, T y) { return x != x || x > y || (x == y && has_sign(y)) ? x : y; }
template <class T> DEVICE T minimum(T x, T y) { return x != x || x < y || (x == y && has_sign(x)) ? x : y; }
#if __CUDA_ARCH__ >= 800
DEVICE float maximum(float x, float y) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
DEVICE float minimum(float x, float y) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
#endif

// maximum_number, minimum_number: NaN loses.
template <class T> DEVICE T maximum_number(T x, T y) { return x != x ? y : y != y ? x : maximum(x, y); }
template <class T> DEVICE T minimum_number(T x, T y) { return x != x ? y : y != y ? x : minimum(x, y); }

// total_order: a key that sorts -NaN < -inf < -0.0 < 0.0 < inf < NaN.
template <class T> DEVICE decltype(bits_of(T())) total_order(T x) {
  return has_sign(x) ? ~bits_of(x) : bits_of(with_sign(x, true));
}

// logistic: the exponential is kept from overflowing, so tiny results survive.
template <class T> DEVICE T logistic(T x) {
  const T small = exp(-fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

// saturated: a float as an integer of at most `High`, rounded toward zero. NaN is 0.
template <class Integer, u64 High, class T> DEVICE Integer saturated(T x) {
  const Integer low = is_negative(Integer(-1)) ? Integer(~High) : 0;
  return x != x ? 0 : x <= T(low) ? low : x >= T(High) ? Integer(High) : Integer(x);
}

// reduce_precision: rounds the mantissa to even, then flushes what the exponent cannot hold.
// A format without a mantissa has no NaN.
template <int OwnMantissa, int Exponent, int Mantissa, class T> DEVICE T reduce_precision(T x) {
  constexpr int own_exponent = 8 * sizeof(T) - 1 - OwnMantissa, dropped = OwnMantissa - Mantissa;
  constexpr u64 infinity = ((1ull << own_exponent) - 1) << OwnMantissa;
  constexpr u64 own_bias = (1ull << (own_exponent - 1)) - 1, bias = (1ull << (Exponent - 1)) - 1;
  u64 size = bits_of(with_sign(x, false));
  if (size > infinity) return Mantissa ? x : bit_cast<T>(decltype(bits_of(x))(infinity));
  if (dropped > 0) size = (size + ((1ull << dropped) - 1) / 2 + (size >> dropped & 1)) >> dropped << dropped;
  const u64 exponent = size >> OwnMantissa;
  if (Exponent < own_exponent) size = exponent > own_bias + bias ? infinity : exponent > own_bias - bias ? size : 0;
  return with_sign(bit_cast<T>(decltype(bits_of(x))(size)), has_sign(x));
}

// made_odd: an inexact result with its last bit set, so that rounding it again is as good as rounding once.
template <class T> DEVICE T made_odd(T nearest, double error) {
  if (error == 0 || !isfinite(nearest) || bits_of(nearest) & 1) return nearest;
  return bit_cast<T>(has_sign(nearest) == (error < 0) ? bits_of(nearest) + 1 : bits_of(nearest) - 1);
}

// odd_float: any number as a float that a half can be rounded from.
DEVICE float odd_float(float x) { return x; }
DEVICE float odd_float(double x) { return made_odd(float(x), x - float(x)); }
DEVICE float odd_float(u64 x) { return odd_float(double(x >> 53 && x & 0x7ff ? (x & ~0x7ffull) | 0x800 : x)); }
DEVICE float odd_float(long long x) { return x < 0 ? -odd_float(0 - u64(x)) : odd_float(u64(x)); }
DEVICE float odd_float(int x) { return odd_float(double(x)); }
DEVICE float odd_float(u32 x) { return odd_float(double(x)); }

// odd_fma: for halves, whose product is exact in a double.
DEVICE double odd_fma(double x, double y, double z) {
  const double product = multiply(x, y), sum = add(product, z), part = sum - product;
  return made_odd(sum, (product - (sum - part)) + (z - part));
}

// widen_f16, to_f16: these two instructions are all that a simulator has to replace.
#ifdef __CUDACC__
DEVICE float half_to_float(u16 bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
DEVICE u16 float_to_half(float x) {
#if __CUDA_ARCH__ >= 800
  u32 bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %1;" : "=r"(bits) : "f"(x));
#else
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#endif
  return u16(bits);
}
#endif
DEVICE float widen_f16(f16 x) { return half_to_float(x.bits); }
template <class T> DEVICE f16 to_f16(T x) { return {float_to_half(odd_float(x))}; }

// widen_bf16, to_bf16
DEVICE float widen_bf16(bf16 x) { return bit_cast<float>(u32(x.bits) << 16); }
template <class T> DEVICE bf16 to_bf16(T x) {
  const float single = odd_float(x);
  u32 bits = bits_of(single);
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16x2.f32 %0, %1, %1;" : "=r"(bits) : "f"(single));
  return {u16(bits)};
#else
  return {u16(single != single ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
#endif
}
