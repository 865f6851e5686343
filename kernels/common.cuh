// What every kernel shares. `Kernel` in src/backend/kernel.rs says what each computes.
//
// A kernel is a struct of its arguments with a `run` method. Every field is eight bytes, or a
// struct of such fields, and the launch code in src/backend/cuda lists them in the same order.
// No kernel uses atomics, so the order of every sum follows from the sizes alone.
#pragma once

using u8 = unsigned char;
using u32 = unsigned int;
using u64 = unsigned long long;

// The threads of every block.
constexpr u32 BLOCK = 256;
// A launch over several tensors has a table of this many, and a row of blocks for each in use.
constexpr u32 SLOTS = 16;

#ifndef KERNEL
#define KERNEL(name, Arguments) \
  extern "C" __global__ void __launch_bounds__(BLOCK) name(const Arguments arguments) { arguments.run(); }
#endif
#define FLOAT_KERNELS(name, Family) KERNEL(name##_f32, Family<float>) KERNEL(name##_f64, Family<double>)
#define ALL_KERNELS(name, Family) \
  FLOAT_KERNELS(name, Family) KERNEL(name##_u8, Family<u8>) KERNEL(name##_u32, Family<u32>)

#define DEVICE __device__ __forceinline__

// This thread's share of `0..count`.
#define FOR_EACH(i, count) \
  for (u64 i = u64(blockIdx.x) * BLOCK + threadIdx.x; i < (count); i += u64(gridDim.x) * BLOCK)

struct Span {
  u64 outer, len, inner;
};

// Unlike fmax and fmin, these keep a NaN in `x`.
template <class T> DEVICE T at_least(T x, T low) { return x < low ? low : x; }
template <class T> DEVICE T at_most(T x, T high) { return x > high ? high : x; }

// NaN if either operand is.
template <class T> DEVICE T maximum(T a, T b) { return b != b ? b : at_least(a, b); }
template <class T> DEVICE T minimum(T a, T b) { return b != b ? b : at_most(a, b); }

template <class T> DEVICE T negative_infinity() { return T(-HUGE_VAL); }

// As Rust's `as`: towards zero, saturating, and NaN gives 0.
template <class T> DEVICE T narrow(double x) { return T(x); }
template <> DEVICE u8 narrow<u8>(double x) { return x > 0 ? u8(at_most(x, 255.0)) : 0; }
template <> DEVICE u32 narrow<u32>(double x) { return x > 0 ? u32(at_most(x, 4294967295.0)) : 0; }
