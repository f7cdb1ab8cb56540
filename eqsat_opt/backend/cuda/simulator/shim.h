// What CUDA C++ has built in, for the host's compiler. Kernel source follows this file.
#include <math.h>
#include <string.h>

struct Index { unsigned x; };
struct alignas(16) uint4 { unsigned x, y, z, w; };

// runtime.cpp
extern Index blockIdx, threadIdx;
void __syncthreads();
void next_step();
unsigned long long shuffle_xor(unsigned long long value, int mask);
void on_access(const void* address, int bytes, bool is_store);

#define __global__
#define __device__
#define __launch_bounds__(threads)
#define __builtin_assume(condition)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Inlining gives each access in a kernel a call of its own, by which the runtime tells them apart.
#define __forceinline__ inline __attribute__((always_inline))
#define ON_ACCESS on_access
// One block runs at a time, so its shared memory can be static. The linker marks the ends of the section.
#define __shared__ static __attribute__((section("shared_memory")))

template <class T> T __shfl_xor_sync(unsigned, T value, int mask) { return T(shuffle_xor(value, mask)); }

// One thread runs at a time.
template <class T> void atomicAdd(T* memory, T term) { *memory += term; }
template <class T> T atomicCAS(T* memory, T expected, T wanted) {
  const T found = *memory;
  if (found == expected) *memory = wanted;
  return found;
}

// The compiler is told to fuse nothing.
inline float __fadd_rn(float x, float y) { return x + y; }
inline float __fsub_rn(float x, float y) { return x - y; }
inline float __fmul_rn(float x, float y) { return x * y; }
inline float __fdiv_rn(float x, float y) { return x / y; }
inline double __dadd_rn(double x, double y) { return x + y; }
inline double __dsub_rn(double x, double y) { return x - y; }
inline double __dmul_rn(double x, double y) { return x * y; }
inline double __ddiv_rn(double x, double y) { return x / y; }

inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }

inline float half_to_float(unsigned short bits) {
  const int exponent = bits >> 10 & 31, mantissa = bits & 1023;
  const float size = exponent == 31 ? (mantissa ? NAN : INFINITY)
                     : exponent     ? ldexpf(1024 + mantissa, exponent - 25)
                                    : ldexpf(mantissa, -24);
  return bits >> 15 ? -size : size;
}

inline unsigned short float_to_half(float x) {
  if (isnan(x)) return 0x7fff;
  const int sign = signbit(x) ? 0x8000 : 0;
  const float size = fabsf(x);
  if (size >= 65520) return sign | 0x7c00;
  const int exponent = size < 0x1p-14f ? -14 : ilogbf(size);
  // The leading bit of a normal mantissa, and any carry out of it, add to the exponent's field.
  return sign | (((exponent + 14) << 10) + int(rintf(ldexpf(size, 10 - exponent))));
}

template <class... Pointers> void call_kernel(void (*kernel)(Pointers...), void** arrays) {
  // Braces evaluate their items in order, which a call's parentheses do not.
  struct Call {
    Call(void (*kernel)(Pointers...), Pointers... pointers) { kernel(pointers...); }
  };
  Call{kernel, static_cast<Pointers>(*arrays++)...};
}

#define ENTRY(kernel) extern "C" void enter_##kernel(void** arrays) { call_kernel(kernel, arrays); }
