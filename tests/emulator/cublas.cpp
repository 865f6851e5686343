// libcublas: a plain column-major product, with the checks on arguments that cuBLAS documents.

#include <algorithm>
#include <vector>

#include "emulator.h"

using namespace emulator;

namespace {

enum Status { SUCCESS = 0, INVALID_VALUE = 7 };
enum Operation { PLAIN = 0, TRANSPOSED = 1 };

struct Handle {
  CUctx_st* context;
  CUstream_st* stream;
  uint64_t workspace;
};

template <class T> struct Operand {
  Operation operation;
  const T* data;
  int lead;
  long long stride;

  bool fits(int rows, int columns) const { return lead >= std::max(1, operation == PLAIN ? rows : columns); }

  // One of the `[rows, columns]` matrices after its operation, packed column by column.
  std::vector<T> read(int pair, size_t rows, size_t columns) const {
    const T* const matrix = data + pair * stride;
    const size_t across = operation == PLAIN ? 1 : lead, along = operation == PLAIN ? lead : 1;
    will_read("cuBLAS", reinterpret_cast<uint64_t>(matrix), ((rows - 1) * across + (columns - 1) * along + 1) * sizeof(T));
    std::vector<T> packed(rows * columns);
    for (size_t column = 0; column < columns; ++column) {
      for (size_t row = 0; row < rows; ++row) packed[column * rows + row] = matrix[row * across + column * along];
    }
    return packed;
  }
};

template <class T>
Status multiply(Handle* handle, int m, int n, int k, T alpha, Operand<T> a, Operand<T> b, T beta, T* c, int lead,
                long long stride, int pairs) {
  if (handle->context != current_context()) violation("cuBLAS is called while another context is current");
  if (is_capturing(handle->stream) && !handle->workspace) violation("cuBLAS would allocate its workspace in a capture");
  if (m < 0 || n < 0 || k < 0 || pairs < 0 || !a.fits(m, k) || !b.fits(k, n) || lead < std::max(1, m)) return INVALID_VALUE;
  if (m == 0 || n == 0 || k == 0 || pairs > 65535 || alpha != 1 || beta != 0) violation("this product is not emulated");
  if (c == a.data || c == b.data) violation("a product overwrites its own operand");
  enqueue(handle->stream, [=] {
    for (int pair = 0; pair < pairs; ++pair) {
      const std::vector<T> left = a.read(pair, m, k), right = b.read(pair, k, n);
      for (size_t column = 0; column < size_t(n); ++column) {
        T* const out = c + pair * stride + column * lead;
        will_write("cuBLAS", reinterpret_cast<uint64_t>(out), m * sizeof(T));
        std::fill_n(out, m, T(0));
        for (size_t step = 0; step < size_t(k); ++step) {
          const T factor = right[column * k + step];
          for (size_t row = 0; row < size_t(m); ++row) out[row] += left[step * m + row] * factor;
        }
      }
    }
  });
  return SUCCESS;
}

}  // namespace

extern "C" {

Status cublasCreate_v2(Handle** handle) {
  *handle = new Handle{current_context(), nullptr, 0};
  return SUCCESS;
}

// As in cuBLAS, this forgets the workspace.
Status cublasSetStream_v2(Handle* handle, CUstream_st* stream) {
  *handle = {handle->context, stream, 0};
  return SUCCESS;
}

Status cublasSetWorkspace_v2(Handle* handle, void* workspace, size_t) {
  handle->workspace = reinterpret_cast<uint64_t>(workspace);
  return handle->workspace % 256 == 0 ? SUCCESS : INVALID_VALUE;
}

Status cublasSetMathMode(Handle*, int mode) {
  if (mode != 0) violation("math mode %d is not emulated", mode);
  return SUCCESS;
}

#define PRODUCTS(T, one, many)                                                                                      \
  Status many(Handle* handle, Operation a_op, Operation b_op, int m, int n, int k, const T* alpha, const T* a,      \
              int a_lead, long long a_stride, const T* b, int b_lead, long long b_stride, const T* beta, T* c,      \
              int c_lead, long long c_stride, int pairs) {                                                          \
    return multiply<T>(handle, m, n, k, *alpha, {a_op, a, a_lead, a_stride}, {b_op, b, b_lead, b_stride}, *beta, c, \
                       c_lead, c_stride, pairs);                                                                    \
  }                                                                                                                 \
  Status one(Handle* handle, Operation a_op, Operation b_op, int m, int n, int k, const T* alpha, const T* a,       \
             int a_lead, const T* b, int b_lead, const T* beta, T* c, int c_lead) {                                 \
    return many(handle, a_op, b_op, m, n, k, alpha, a, a_lead, 0, b, b_lead, 0, beta, c, c_lead, 0, 1);             \
  }
PRODUCTS(float, cublasSgemm_v2, cublasSgemmStridedBatched)
PRODUCTS(double, cublasDgemm_v2, cublasDgemmStridedBatched)
}
