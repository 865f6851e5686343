// Kernels in which each element of the output depends on the same element of the operands.

#include "formulas.cuh"

template <class T> struct Fill {
  T* out;
  u64 count;
  double value;
  DEVICE void run() const { FOR_EACH(i, count) out[i] = narrow<T>(value); }
};
ALL_KERNELS(fill, Fill)

enum class Kind : u64 { F32, F64, U8, U32 };

// A double holds every kind exactly.
DEVICE double widen(const void* x, Kind kind, u64 i) {
  if (kind == Kind::F32) return static_cast<const float*>(x)[i];
  if (kind == Kind::F64) return static_cast<const double*>(x)[i];
  if (kind == Kind::U8) return static_cast<const u8*>(x)[i];
  return static_cast<const u32*>(x)[i];
}

template <class T> struct Cast {
  T* out;
  u64 count;
  const void* x;
  Kind from;
  DEVICE void run() const { FOR_EACH(i, count) out[i] = narrow<T>(widen(x, from, i)); }
};
ALL_KERNELS(cast, Cast)

template <class T> struct Unary {
  T* out;
  u64 count;
  UnaryOp op;
  const T* x;
  DEVICE void run() const { FOR_EACH(i, count) out[i] = apply(op, x[i]); }
};
FLOAT_KERNELS(unary, Unary)

template <class T> struct UnaryGradient {
  T* out;
  u64 count;
  UnaryOp op;
  const T *x, *y;
  DEVICE void run() const { FOR_EACH(i, count) out[i] = chain(op, x[i], y[i], out[i]); }
};
FLOAT_KERNELS(unary_gradient, UnaryGradient)

template <class T> struct Binary {
  T* out;
  u64 count;
  BinaryOp op;
  const T *a, *b;
  DEVICE void run() const { FOR_EACH(i, count) out[i] = apply(op, a[i], b[i]); }
};
FLOAT_KERNELS(binary, Binary)

template <class T> struct BinaryGradient {
  T* out;
  u64 count;
  BinaryOp op;
  u64 right;
  const T *a, *b, *dy;
  DEVICE void run() const { FOR_EACH(i, count) out[i] = chain(op, right != 0, a[i], b[i], dy[i]); }
};
FLOAT_KERNELS(binary_gradient, BinaryGradient)

template <class T> struct Affine {
  T* out;
  u64 count;
  const T *x, *scale, *shift;  // `shift` may be null.
  Span span;
  DEVICE void run() const {
    FOR_EACH(i, count) {
      const u64 at = i / span.inner % span.len;
      out[i] = shift ? fma(x[i], scale[at], shift[at]) : x[i] * scale[at];
    }
  }
};
FLOAT_KERNELS(affine, Affine)

// Finishes a matrix product in place.
template <class T> struct Epilogue {
  T* out;
  u64 count, columns;
  const T* bias;  // May be null.
  UnaryOp activation;
  DEVICE void run() const {
    FOR_EACH(i, count) out[i] = apply(activation, bias ? out[i] + bias[i % columns] : out[i]);
  }
};
FLOAT_KERNELS(epilogue, Epilogue)

template <class T> struct DropoutMask {
  T* out;
  u64 count;
  const u32* seed;
  double keep;
  DEVICE void run() const {
    FOR_EACH(i, count) {
      u64 bits = (seed[0] | u64(seed[1]) << 32) + (i + 1) * 0x9e3779b97f4a7c15ull;
      bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
      bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
      out[i] = (bits ^ bits >> 31) >> 11 < u64(keep * double(1ull << 53)) ? T(1 / keep) : T(0);
    }
  }
};
FLOAT_KERNELS(dropout_mask, DropoutMask)

// The kernels from here on take several tensors at once, since they come in runs over a model.
template <class T> struct Pair {
  u64 count;
  T* out;
  const T* x;
};

template <class T> struct Copy {
  Pair<T> pairs[SLOTS];
  DEVICE void run() const {
    const Pair<T> pair = pairs[blockIdx.y];
    FOR_EACH(i, pair.count) pair.out[i] = pair.x[i];
  }
};
ALL_KERNELS(copy, Copy)

template <class T> struct Accumulate {
  Pair<T> pairs[SLOTS];
  DEVICE void run() const {
    const Pair<T> pair = pairs[blockIdx.y];
    FOR_EACH(i, pair.count) pair.out[i] += pair.x[i];
  }
};
FLOAT_KERNELS(accumulate, Accumulate)

template <class T> struct Blend {
  double weight;
  Pair<T> pairs[SLOTS];
  DEVICE void run() const {
    const Pair<T> pair = pairs[blockIdx.y];
    FOR_EACH(i, pair.count) pair.out[i] = fma(T(weight), pair.x[i] - pair.out[i], pair.out[i]);
  }
};
FLOAT_KERNELS(blend, Blend)
