// libcuda: the calls that the backend makes, with NVIDIA's own declarations.
//
// These variables stand for other machines:
//   EMULATED_DRIVER      the CUDA version, 13000 by default
//   EMULATED_GPUS        how many, 2 by default
//   EMULATED_CAPABILITY  90 by default
//   EMULATED_MEMORY      bytes, 2 GiB by default
//   EMULATED_FAULT       the number of the kernel launch, from 1, that is to fail
// EMULATED_REPORT names a file, to which the counts of launches and waits are written at exit.

#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "emulator.h"

using namespace emulator;
using Work = std::function<void()>;

struct CUctx_st {};
struct CUmod_st {
  CUcontext context;
  std::string ptx;
};
struct CUfunc_st {
  CUcontext context;
  const Kernel* kernel;
};
struct CUstream_st {
  CUcontext context;
  std::deque<Work> pending;
  uint64_t done = 0;
  std::optional<std::vector<Work>> capture;
};
struct CUevent_st {
  CUcontext context;
  CUstream stream;
  uint64_t after;
};
struct CUgraph_st {
  CUcontext context;
  std::vector<Work> nodes;
};
struct CUgraphExec_st : CUgraph_st {};

namespace {

long setting(const char* name, long otherwise) {
  const char* const text = getenv(name);
  return text ? atol(text) : otherwise;
}

const long GPUS = setting("EMULATED_GPUS", 2), FAULT = setting("EMULATED_FAULT", 0);
const size_t MEMORY = setting("EMULATED_MEMORY", 2l << 30);

std::recursive_mutex lock;
#define LOCKED const std::lock_guard<std::recursive_mutex> locked(lock)

bool initialised;
long launches;
// Like an illegal address on a GPU, it shows only at a wait, and then at every wait.
CUresult fault = CUDA_SUCCESS;
CUctx_st contexts[8];
thread_local CUcontext current;
std::map<const char*, size_t> pinned;

struct Report {
  long kernels = 0, replayed = 0, graphs = 0, captures = 0, waits = 0, uploaded = 0;
  ~Report() {
    const char* const path = getenv("EMULATED_REPORT");
    if (FILE* const file = path ? fopen(path, "w") : nullptr) {
      fprintf(file, R"({"kernels": %ld, "replayed": %ld, "graphs": %ld, "captures": %ld, "waits": %ld, "uploaded": %ld})",
              kernels, replayed, graphs, captures, waits, uploaded);
      fclose(file);
    }
  }
} report;

template <class Handle> Handle* own(Handle* handle) {
  if (!handle) violation("a null handle, or the default stream, is used");
  if (handle->context != current_context()) violation("a handle is used while another context is current");
  return handle;
}

CUstream outside_capture(const char* who, CUstream stream) {
  if (own(stream)->capture) violation("%s is called during a capture", who);
  return stream;
}

CUresult run_until(CUstream stream, uint64_t count) {
  for (; stream->done < count; ++stream->done) {
    stream->pending.front()();
    stream->pending.pop_front();
  }
  return fault;
}

// A copy with pageable memory would wait for the stream, and could not be captured.
void check_pinned(const char* who, const void* host, size_t bytes) {
  const char* const start = static_cast<const char*>(host);
  const auto after = pinned.upper_bound(start);
  if (after == pinned.begin() || start + bytes > std::prev(after)->first + std::prev(after)->second) {
    violation("%s is given host memory that is not pinned", who);
  }
}

}  // namespace

CUcontext emulator::current_context() {
  if (!current) violation("no context is current on this thread");
  return current;
}

bool emulator::is_capturing(CUstream stream) { LOCKED; return own(stream)->capture.has_value(); }

void emulator::enqueue(CUstream stream, Work work) {
  LOCKED;
  own(stream)->capture ? stream->capture->push_back(std::move(work)) : stream->pending.push_back(std::move(work));
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "an illegal memory access was encountered" : "emulated error";
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  initialised = GPUS > 0;
  return initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) {
  *version = setting("EMULATED_DRIVER", 13000);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = GPUS;
  return initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return ordinal >= 0 && ordinal < GPUS ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  const long capability = setting("EMULATED_CAPABILITY", 90);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = capability / 10; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = capability % 10; return CUDA_SUCCESS;
    default: violation("attribute %d is not emulated", attribute);
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = &contexts[device];
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current = context;
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  *module = new CUmod_st{current_context(), static_cast<const char*>(image)};
  return (*module)->ptx.find("\n.version ") == std::string::npos ? CUDA_ERROR_INVALID_IMAGE : CUDA_SUCCESS;
}

// The kernel must be in the real PTX too, with arguments of the size that the host's compiler found.
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  const Kernel* kernel = KERNELS;
  while (kernel->name && strcmp(kernel->name, name) != 0) ++kernel;
  const std::string parameter = " " + std::string(name) + "_param_0[" + std::to_string(kernel->argument_bytes) + "]";
  if (own(module)->ptx.find(parameter) == std::string::npos) return CUDA_ERROR_NOT_FOUND;
  *function = new CUfunc_st{module->context, kernel};
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  LOCKED;
  current_context();
  *free = (*total = MEMORY) - bytes_in_use();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  LOCKED;
  current_context();
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  *address = bytes <= MEMORY - bytes_in_use() ? allocate(bytes) : 0;
  return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

// It does not wait for the stream, so work that still names the memory is caught.
CUresult cuMemFree(CUdeviceptr address) {
  LOCKED;
  current_context();
  release(address);
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned) {
  LOCKED;
  current_context();
  pinned[static_cast<char*>(*pointer = aligned_alloc(4096, bytes))] = bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  LOCKED;
  check_pinned(__func__, from, bytes);
  report.uploaded += bytes;
  enqueue(outside_capture(__func__, stream), [=] {
    will_write("an upload", to, bytes);
    memcpy(reinterpret_cast<void*>(to), from, bytes);
  });
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  LOCKED;
  check_pinned(__func__, to, bytes);
  enqueue(outside_capture(__func__, stream), [=] {
    will_read("a download", from, bytes);
    memcpy(to, reinterpret_cast<void*>(from), bytes);
  });
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  if (flags != CU_STREAM_NON_BLOCKING) violation("a blocking stream is tied to the default one, which breaks captures");
  *stream = new CUstream_st{current_context(), {}, 0, {}};
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  LOCKED;
  outside_capture(__func__, stream);
  ++report.waits;
  return run_until(stream, stream->done + stream->pending.size());
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  *event = new CUevent_st{current_context(), nullptr, 0};
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  LOCKED;
  own(event)->stream = outside_capture(__func__, stream);
  event->after = stream->done + stream->pending.size();
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  LOCKED;
  return own(event)->stream ? run_until(event->stream, event->after) : CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** parameters,
                        void** extra) {
  LOCKED;
  const Kernel* const kernel = own(function)->kernel;
  ++report.kernels;
  if (grid_x == 0 || grid_x > 0x7fffffff || grid_y == 0 || grid_y > 65535 || block_x == 0 || block_x > 256) {
    violation("%s has a grid of (%u, %u) blocks of %u threads", kernel->name, grid_x, grid_y, block_x);
  }
  if (grid_z != 1 || block_y != 1 || block_z != 1 || shared_bytes != 0 || parameters ||
      extra[0] != CU_LAUNCH_PARAM_BUFFER_POINTER || extra[2] != CU_LAUNCH_PARAM_BUFFER_SIZE || extra[4] != CU_LAUNCH_PARAM_END) {
    violation("%s is launched in a way that is not emulated", kernel->name);
  }
  const size_t bytes = *static_cast<size_t*>(extra[3]);
  if (bytes != kernel->argument_bytes) violation("%s takes %zu bytes, not %zu", kernel->name, kernel->argument_bytes, bytes);
  const uint64_t* const words = static_cast<uint64_t*>(extra[1]);
  enqueue(stream, [=, arguments = std::vector<uint64_t>(words, words + bytes / 8)] {
    if (++launches == FAULT) fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    run_kernel(*kernel, {grid_x, grid_y, 1}, {block_x, 1, 1}, arguments.data());
  });
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  LOCKED;
  outside_capture(__func__, stream)->capture.emplace();
  ++report.captures;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  LOCKED;
  if (!own(stream)->capture) return CUDA_ERROR_ILLEGAL_STATE;
  *graph = new CUgraph_st{stream->context, std::move(*stream->capture)};
  stream->capture.reset();
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  *executable = new CUgraphExec_st{*own(graph)};
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  LOCKED;
  for (const Work& node : own(executable)->nodes) enqueue(outside_capture(__func__, stream), node);
  ++report.graphs;
  report.replayed += executable->nodes.size();
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete own(graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  delete own(executable);
  return CUDA_SUCCESS;
}
