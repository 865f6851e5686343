// A stand-in for the CUDA driver and cuBLAS, for tests alone. It runs the real kernels on the host,
// behind the real launch code and cudarc. See "Testing without a GPU" in docs/cuda.md.
//
// Whatever a GPU might punish, it punishes at once: it says what was done, and aborts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

struct CUstream_st;
struct CUctx_st;

namespace emulator {

[[noreturn]] void violation(const char* format, ...) __attribute__((format(printf, 1, 2)));

// The context that is current on this thread, which there must be.
CUctx_st* current_context();

// Work runs as late as CUDA allows: when the host waits for it. In a capture it joins the graph.
void enqueue(CUstream_st* stream, std::function<void()> work);
bool is_capturing(CUstream_st* stream);

// GPU memory. An address is also the host's pointer to it. `allocate` gives 0 if there is no room.
uint64_t allocate(size_t bytes);
void release(uint64_t address);
size_t bytes_in_use();
// These check that a copy or a product stays in one allocation, and reads only what was written.
void will_read(const char* who, uint64_t address, size_t bytes);
void will_write(const char* who, uint64_t address, size_t bytes);

struct Dim {
  unsigned x, y, z;
};

struct Kernel {
  const char* name;
  size_t argument_bytes;
  void (*run)(const void* arguments);
};

// All those in kernels/, and then one with no name.
extern const Kernel KERNELS[];

void run_kernel(const Kernel& kernel, Dim grid, Dim block, const void* arguments);
void barrier();

}  // namespace emulator
