// Convolution's patches, and pooling. A gradient is gathered by the pixel that receives it.

#include "common.cuh"

struct Range {
  u64 first, end;
};

// `rows` and `columns` count the patches down and across an image.
struct Patches {
  u64 channels, height, width, kernel, stride, padding, rows, columns;

  // The pixels of an axis of `len` that the patch at `position` covers.
  DEVICE Range pixels(u64 position, u64 len) const {
    const u64 start = position * stride;
    return {at_least(start, padding) - padding, at_most(start + kernel - padding, len)};
  }

  // Which of the `count` patches along an axis cover `pixel`.
  DEVICE Range covering(u64 pixel, u64 count) const {
    const u64 padded = pixel + padding;
    return {padded < kernel ? 0 : (padded - kernel) / stride + 1, at_most(padded / stride + 1, count)};
  }
};

// `out` has a row of `[channels, kernel, kernel]` for each patch.
template <class T> struct Unfold {
  T* out;
  u64 count;
  const T* x;
  Patches p;
  DEVICE void run() const {
    FOR_EACH(i, count) {
      const u64 line = i / p.kernel, window = line / p.kernel, patch = window / p.channels;
      const u64 strip = patch / p.columns, plane = strip / p.rows * p.channels + window % p.channels;
      // In the padding before the image these wrap round, and so are past its end too.
      const u64 down = strip % p.rows * p.stride + line % p.kernel - p.padding;
      const u64 across = patch % p.columns * p.stride + i % p.kernel - p.padding;
      out[i] = down < p.height && across < p.width ? x[(plane * p.height + down) * p.width + across] : T(0);
    }
  }
};
FLOAT_KERNELS(unfold, Unfold)

template <class T> struct Fold {
  T* out;
  u64 count;
  const T* x;
  Patches p;
  DEVICE void run() const {
    FOR_EACH(i, count) {
      const u64 across = i % p.width, down = i / p.width % p.height, plane = i / p.width / p.height;
      const u64 image = plane / p.channels, channel = plane % p.channels;
      const Range rows = p.covering(down, p.rows), columns = p.covering(across, p.columns);
      T total = 0;
      for (u64 row = rows.first; row < rows.end; ++row) {
        for (u64 column = columns.first; column < columns.end; ++column) {
          const u64 window = ((image * p.rows + row) * p.columns + column) * p.channels + channel;
          const u64 line = window * p.kernel + down + p.padding - row * p.stride;
          total += x[line * p.kernel + across + p.padding - column * p.stride];
        }
      }
      out[i] = total;
    }
  }
};
FLOAT_KERNELS(fold, Fold)

// The place in `plane` of a window's first largest pixel, or of its last NaN.
template <class T> DEVICE u64 largest_in(const T* plane, const Patches& p, u64 row, u64 column) {
  const Range down = p.pixels(row, p.height), across = p.pixels(column, p.width);
  u64 best = down.first * p.width + across.first;
  for (u64 line = down.first; line < down.end; ++line) {
    for (u64 at = line * p.width + across.first; at < line * p.width + across.end; ++at) {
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
      const u64 column = i % p.columns, row = i / p.columns % p.rows;
      const T* const plane = x + i / p.columns / p.rows * p.height * p.width;
      if (is_max) {
        out[i] = plane[largest_in(plane, p, row, column)];
        continue;
      }
      const Range down = p.pixels(row, p.height), across = p.pixels(column, p.width);
      T total = 0;
      for (u64 line = down.first; line < down.end; ++line) {
        for (u64 at = across.first; at < across.end; ++at) total += plane[line * p.width + at];
      }
      out[i] = total / T(p.kernel * p.kernel);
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
      const u64 area = p.height * p.width, plane = i / area, pixel = i % area;
      const Range rows = p.covering(pixel / p.width, p.rows), columns = p.covering(pixel % p.width, p.columns);
      T total = 0;
      for (u64 row = rows.first; row < rows.end; ++row) {
        for (u64 column = columns.first; column < columns.end; ++column) {
          const T slope = dy[(plane * p.rows + row) * p.columns + column];
          if (!is_max) {
            total += slope / T(p.kernel * p.kernel);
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
