// Kernels that pick, place or repeat elements.

#include "common.cuh"

struct Section {
  u64 start, len, stride;
  // Where the section's element `i` is in the whole.
  DEVICE u64 place(u64 i) const { return i / len * stride + start + i % len; }
};

template <class T> struct Extract {
  T* out;
  u64 count;
  const T* x;
  Section section;
  DEVICE void run() const { FOR_EACH(i, count) out[i] = x[section.place(i)]; }
};
ALL_KERNELS(extract, Extract)

template <class T> struct AccumulateSection {
  T* out;
  u64 count;  // Of `x`.
  const T* x;
  Section section;
  DEVICE void run() const { FOR_EACH(i, count) out[section.place(i)] += x[i]; }
};
ALL_KERNELS(accumulate_section, AccumulateSection)

template <class T> struct Transpose {
  T* out;
  u64 count;
  const T* x;
  u64 rows, columns, inner;
  DEVICE void run() const {
    FOR_EACH(i, count) {
      const u64 run = i / inner, line = run / rows;
      out[i] = x[((line / columns * rows + run % rows) * columns + line % columns) * inner + i % inner];
    }
  }
};
ALL_KERNELS(transpose, Transpose)

template <class T> struct Broadcast {
  T* out;
  u64 count;
  const T* x;
  Span span;
  DEVICE void run() const {
    FOR_EACH(i, count) out[i] = x[i / (span.len * span.inner) * span.inner + i % span.inner];
  }
};
ALL_KERNELS(broadcast, Broadcast)

// `index` is `[outer, picks]`, and the host knows that it is within the axis.
template <class T> struct Gather {
  T* out;
  u64 count;
  const T* x;
  const u32* index;
  u64 picks;
  Span span;
  DEVICE void run() const {
    FOR_EACH(i, count) {
      const u64 pick = i / span.inner;
      out[i] = x[(pick / picks * span.len + index[pick]) * span.inner + i % span.inner];
    }
  }
};
ALL_KERNELS(gather, Gather)

// The axis is cut into bands of `width`. A thread owns one band of one column of `out`, and reads
// through all the picks for those that land in it, so no two threads add to one element.
template <class T> struct Scatter {
  T* out;
  u64 count;  // `outer * bands * inner`.
  const T* x;
  const u32* index;
  u64 picks, bands, width;
  Span span;
  DEVICE void run() const {
    FOR_EACH(i, count) {
      const u64 column = i % span.inner, block = i / span.inner / bands;
      const u64 first = i / span.inner % bands * width, end = at_most(first + width, span.len);
      T* const totals = out + block * span.len * span.inner + column;
      for (u64 at = first; at < end; ++at) totals[at * span.inner] = 0;
      for (u64 pick = block * picks; pick < (block + 1) * picks; ++pick) {
        const u64 at = index[pick];
        if (at >= first && at < end) totals[at * span.inner] += x[pick * span.inner + column];
      }
    }
  }
};
FLOAT_KERNELS(scatter, Scatter)
