// Convolution's patches, and pooling. A gradient is gathered by the pixel that receives it.

#include "formulas.cuh"

struct Range {
  u64 first, end;
};

// One axis of the images. It has `len` pixels, and `count` patches along it.
struct Side {
  u64 len, kernel, stride, padding, count;

  // The pixels that the patch at `position` covers.
  DEVICE Range pixels(u64 position) const {
    const u64 start = position * stride;
    return {at_least(start, padding) - padding, at_most(start + kernel - padding, len)};
  }

  // The patches that cover `pixel`.
  DEVICE Range covering(u64 pixel) const {
    const u64 padded = pixel + padding;
    return {padded < kernel ? 0 : (padded - kernel) / stride + 1, at_most(padded / stride + 1, count)};
  }
};

struct Patches {
  u64 channels;
  Side y, x;
};

// `out` has a row of `[channels, y.kernel, x.kernel]` for each patch.
template <class T> struct Unfold {
  T* out;
  u64 count;
  const T* x;
  Patches p;
  DEVICE void run() const {
    FOR_EACH(i, count) {
      const u64 line = i / p.x.kernel, window = line / p.y.kernel, patch = window / p.channels;
      const u64 strip = patch / p.x.count, plane = strip / p.y.count * p.channels + window % p.channels;
      // In the padding before the image these wrap round, and so are past its end too.
      const u64 down = strip % p.y.count * p.y.stride + line % p.y.kernel - p.y.padding;
      const u64 across = patch % p.x.count * p.x.stride + i % p.x.kernel - p.x.padding;
      out[i] = down < p.y.len && across < p.x.len ? x[(plane * p.y.len + down) * p.x.len + across] : T(0);
    }
  }
};
FLOAT_KERNELS(unfold, Unfold)

// Adds each row of `x` onto its patch of the images `out`.
template <class T> struct Fold {
  T* out;
  u64 count;
  const T* x;
  Patches p;
  DEVICE void run() const {
    FOR_EACH(i, count) {
      const u64 across = i % p.x.len, down = i / p.x.len % p.y.len, plane = i / p.x.len / p.y.len;
      const u64 image = plane / p.channels, channel = plane % p.channels;
      const Range rows = p.y.covering(down), columns = p.x.covering(across);
      T total = 0;
      for (u64 row = rows.first; row < rows.end; ++row) {
        for (u64 column = columns.first; column < columns.end; ++column) {
          const u64 window = ((image * p.y.count + row) * p.x.count + column) * p.channels + channel;
          const u64 line = window * p.y.kernel + down + p.y.padding - row * p.y.stride;
          total += x[line * p.x.kernel + across + p.x.padding - column * p.x.stride];
        }
      }
      out[i] = total;
    }
  }
};
FLOAT_KERNELS(fold, Fold)

// `sums` is `[batch, area, filters]`, and `out` is `[batch, filters, area]`.
template <class T> struct ConvEpilogue {
  T* out;
  u64 count;
  const T *sums, *bias;
  u64 filters, area;
  UnaryOp op;
  DEVICE void run() const {
    FOR_EACH(i, count) {
      const u64 filter = i / area % filters, image = i / area / filters;
      const T sum = sums[(image * area + i % area) * filters + filter];
      out[i] = apply(op, bias ? sum + bias[filter] : sum);
    }
  }
};
FLOAT_KERNELS(conv_epilogue, ConvEpilogue)

// `out` is the gradient of the `sums` that gave `y`.
template <class T> struct ConvEpilogueGradient {
  T* out;
  u64 count;
  const T *y, *dy;
  u64 filters, area;
  UnaryOp op;
  DEVICE void run() const {
    FOR_EACH(i, count) {
      const u64 filter = i / area % filters, image = i / area / filters;
      out[(image * area + i % area) * filters + filter] = chain(op, y[i], y[i], dy[i]);
    }
  }
};
FLOAT_KERNELS(conv_epilogue_gradient, ConvEpilogueGradient)

// The place in `plane` of a window's first largest pixel, or of its last NaN.
template <class T> DEVICE u64 largest_in(const T* plane, const Patches& p, u64 row, u64 column) {
  const Range down = p.y.pixels(row), across = p.x.pixels(column);
  u64 best = down.first * p.x.len + across.first;
  for (u64 line = down.first; line < down.end; ++line) {
    for (u64 at = line * p.x.len + across.first; at < line * p.x.len + across.end; ++at) {
      if (plane[at] > plane[best] || plane[at] != plane[at]) best = at;
    }
  }
  return best;
}

template <class T> struct Pool {
  T* out;
  u64 count, is_max;
  const T* x;
  Patches p;
  DEVICE void run() const {
    FOR_EACH(i, count) {
      const u64 column = i % p.x.count, row = i / p.x.count % p.y.count;
      const T* const plane = x + i / p.x.count / p.y.count * p.y.len * p.x.len;
      if (is_max) {
        out[i] = plane[largest_in(plane, p, row, column)];
        continue;
      }
      const Range down = p.y.pixels(row), across = p.x.pixels(column);
      T total = 0;
      for (u64 line = down.first; line < down.end; ++line) {
        for (u64 at = across.first; at < across.end; ++at) total += plane[line * p.x.len + at];
      }
      out[i] = total / T(p.y.kernel * p.x.kernel);
    }
  }
};
FLOAT_KERNELS(pool, Pool)

template <class T> struct PoolGradient {
  T* out;
  u64 count, is_max;
  const T *x, *dy;
  Patches p;
  DEVICE void run() const {
    FOR_EACH(i, count) {
      const u64 area = p.y.len * p.x.len, plane = i / area, pixel = i % area;
      const Range rows = p.y.covering(pixel / p.x.len), columns = p.x.covering(pixel % p.x.len);
      T total = 0;
      for (u64 row = rows.first; row < rows.end; ++row) {
        for (u64 column = columns.first; column < columns.end; ++column) {
          const T slope = dy[(plane * p.y.count + row) * p.x.count + column];
          if (!is_max) {
            total += slope / T(p.y.kernel * p.x.kernel);
          } else if (largest_in(x + plane * area, p, row, column) == pixel) {
            total += slope;
          }
        }
      }
      out[i] = total;
    }
  }
};
FLOAT_KERNELS(pool_gradient, PoolGradient)
