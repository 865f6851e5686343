// Sums and maxima. The threads that share a result each fold every `lanes`th element, and then
// combine their parts in a tree.

#include "common.cuh"

// Combines the values of `lanes` threads that are `spacing` apart, and gives the result to the one
// whose `lane` is 0. `lanes` is a power of two, and all threads of the block must call this.
template <class T, class Combine>
DEVICE T across_lanes(T value, u32 lane, u32 lanes, u32 spacing, Combine combine) {
  __shared__ T parts[BLOCK];
  for (u32 half = lanes / 2; half > 0; half /= 2) {
    // Each round writes entries that the last one did not read, so one barrier is enough.
    if (lane >= half && lane < 2 * half) parts[threadIdx.x] = value;
    __syncthreads();
    if (lane < half) value = combine(value, parts[threadIdx.x + half * spacing]);
  }
  return value;
}

template <class T> struct SumOrMax {
  bool is_max;
  DEVICE T operator()(T a, T b) const { return is_max ? maximum(a, b) : a + b; }
};

// `out` is `[outer, parts, inner]`: the axis is cut into `parts` runs of `part_len`.
// A block gives `BLOCK / lanes` results.
template <class T> struct Reduce {
  T* out;
  u64 count;
  const T* x;
  Span span;
  u64 is_max, parts, part_len, lanes;
  DEVICE void run() const {
    // Neighbouring threads read neighbouring elements.
    const u32 width = BLOCK / u32(lanes), thread = threadIdx.x;
    const bool along = span.inner == 1;
    const u32 lane = along ? thread % u32(lanes) : thread / width;
    const u64 i = u64(blockIdx.x) * width + (along ? thread / u32(lanes) : thread % width);
    const SumOrMax<T> combine{is_max != 0};
    T total = is_max ? negative_infinity<T>() : T(0);
    if (i < count) {
      const u64 run = i / span.inner, first = run % parts * part_len;
      const u64 end = at_most(first + part_len, span.len);
      const T* const column = x + run / parts * span.len * span.inner + i % span.inner;
      for (u64 at = first + lane; at < end; at += lanes) total = combine(total, column[at * span.inner]);
    }
    total = across_lanes(total, lane, u32(lanes), along ? 1 : width, combine);
    if (i < count && lane == 0) out[i] = total;
  }
};
FLOAT_KERNELS(reduce, Reduce)

// Rows of `len`, each shared by `lanes` neighbouring threads.
struct Rows {
  u64 count, len, lanes;
  DEVICE u32 lane() const { return threadIdx.x % u32(lanes); }
  DEVICE u64 row() const { return (u64(blockIdx.x) * BLOCK + threadIdx.x) / lanes; }
  // A thread beyond the last row has no elements.
  DEVICE u64 first() const { return row() * len + lane(); }
  DEVICE u64 end() const { return row() < count ? (row() + 1) * len : 0; }
  // Gives every lane the row's mean, from their partial sums. All threads of the block must call it.
  template <class T> DEVICE T mean(T sum) const {
    __shared__ T sums[BLOCK];
    sum = across_lanes(sum, lane(), u32(lanes), 1, SumOrMax<T>{false});
    if (lane() == 0) sums[threadIdx.x] = sum;
    __syncthreads();
    sum = sums[threadIdx.x - lane()];
    __syncthreads();
    return sum / T(len);
  }
};
#define FOR_ROW(i) for (u64 i = rows.first(); i < rows.end(); i += rows.lanes)

template <class T> struct Normalize {
  Rows rows;
  T *out, *scales;
  const T* x;
  double epsilon;
  DEVICE void run() const {
    T sum = 0, squares = 0;
    FOR_ROW(i) sum += x[i];
    const T centre = rows.mean(sum);
    FOR_ROW(i) squares += (x[i] - centre) * (x[i] - centre);
    const T scale = T(1) / sqrt(rows.mean(squares) + T(epsilon));
    FOR_ROW(i) out[i] = (x[i] - centre) * scale;
    if (rows.row() < rows.count && rows.lane() == 0) scales[rows.row()] = scale;
  }
};
FLOAT_KERNELS(normalize, Normalize)

template <class T> struct NormalizeGradient {
  Rows rows;
  T* out;
  const T *y, *dy, *scales;
  DEVICE void run() const {
    T sum = 0, products = 0;
    FOR_ROW(i) {
      sum += dy[i];
      products += dy[i] * y[i];
    }
    const T shift = rows.mean(sum), slope = rows.mean(products);
    FOR_ROW(i) out[i] = (dy[i] - shift - y[i] * slope) * scales[rows.row()];
  }
};
FLOAT_KERNELS(normalize_gradient, NormalizeGradient)

// Each block gives the sum, in f64, of its share of a tensor's elements or of their squares.
template <class T> struct Totals {
  double* out;
  u64 squares;
  struct Operand {
    u64 count;
    const T* x;
  } operands[SLOTS];
  DEVICE void run() const {
    const Operand operand = operands[blockIdx.y];
    double total = 0;
    FOR_EACH(i, operand.count) {
      const double x = operand.x[i];
      total += squares ? x * x : x;
    }
    // A block with no share skips the tree as a whole.
    if (u64(blockIdx.x) * BLOCK < operand.count) {
      total = across_lanes(total, threadIdx.x, BLOCK, 1, SumOrMax<double>{false});
    }
    if (threadIdx.x == 0) out[blockIdx.y * gridDim.x + blockIdx.x] = total;
  }
};
ALL_KERNELS(totals, Totals)

template <class T> struct Candidate {
  T value;
  u32 at;
};

// A NaN is the largest value, and of equals the first wins.
template <class T> struct FirstLargest {
  DEVICE Candidate<T> operator()(Candidate<T> a, Candidate<T> b) const {
    const bool a_nan = a.value != a.value, b_nan = b.value != b.value;
    const bool ties = a.value == b.value || (a_nan && b_nan);
    return (ties ? b.at < a.at : b_nan || b.value > a.value) ? b : a;
  }
};

template <class T> struct ArgMax {
  u32* out;
  u64 count;
  const T* x;
  u64 len, lanes;
  DEVICE void run() const {
    const u32 lane = threadIdx.x % u32(lanes);
    const u64 row = (u64(blockIdx.x) * BLOCK + threadIdx.x) / lanes;
    const FirstLargest<T> better{};
    Candidate<T> best{negative_infinity<T>(), ~0u};
    if (row < count) {
      for (u64 at = lane; at < len; at += lanes) best = better(best, {x[row * len + at], u32(at)});
    }
    best = across_lanes(best, lane, u32(lanes), 1, better);
    if (row < count && lane == 0) out[row] = best.at;
  }
};
FLOAT_KERNELS(arg_max, ArgMax)
