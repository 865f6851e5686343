// The real kernels, compiled as C++. This file alone is built with -fsanitize=thread, which makes
// each of its loads and stores call a hook in device.cpp.

#include <math.h>

#include <type_traits>

#include "emulator.h"

// To a thread these are constants, and reads of constants call no hook.
extern const emulator::Dim threadIdx, blockIdx, gridDim;

#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __syncthreads emulator::barrier

// The list of their names comes from nvcc's PTX.
#define KERNEL(name, Arguments)                                                           \
  static_assert(std::is_trivially_copyable_v<Arguments> && sizeof(Arguments) <= 4096);    \
  constexpr emulator::Kernel name##_kernel{                                               \
      #name, sizeof(Arguments), [](const void* arguments) { static_cast<const Arguments*>(arguments)->run(); }};

#include "../../kernels/all.cu"

const emulator::Kernel emulator::KERNELS[] = {
#include "kernel_names.inc"
    {}};
