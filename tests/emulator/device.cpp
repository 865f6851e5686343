// The emulated GPU itself: its memory, its threads, and the checks on every access by a kernel.

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "emulator.h"

emulator::Dim threadIdx, blockIdx, gridDim;

// The bounds of this library's own data, which is where `__shared__` arrays are.
extern "C" char __bss_start[] __attribute__((visibility("hidden"))), _end[] __attribute__((visibility("hidden")));

namespace emulator {
namespace {

template <class T> T* reserve(size_t count) {
  return static_cast<T*>(mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

// A turn is one thread's run from one barrier to the next. Each byte remembers its last turns.
struct History {
  uint64_t written, read;
};
constexpr uint64_t UNWRITTEN = 0, BEFORE_ANY_TURN = 1;

// Addresses are never reused, so a stale one is always caught.
constexpr size_t ARENA_BYTES = size_t(4) << 30, ALIGNMENT = 256;
const uint64_t arena = reinterpret_cast<uint64_t>(reserve<char>(ARENA_BYTES));
History* const global_history = reserve<History>(ARENA_BYTES);
History* const shared_history = reserve<History>(_end - __bss_start);
// For each `ALIGNMENT` bytes of the arena, where the allocation that they are in ends, or 0.
uint64_t* const ends = reserve<uint64_t>(ARENA_BYTES / ALIGNMENT);
std::map<uint64_t, size_t> allocations;
size_t arena_used = ALIGNMENT, in_use = 0;

// The present turn, and the first turn of the present launch, block and stretch between barriers.
uint64_t turn = BEFORE_ANY_TURN, launch_start, block_start, stretch_start;
const Kernel* running;
const void* running_arguments;

History* history_of(const char* who, uint64_t address, size_t bytes) {
  const uint64_t offset = address - arena;
  if (offset >= ARENA_BYTES || offset + bytes > ends[offset / ALIGNMENT]) {
    violation("%s touches %zu bytes at %#lx, which are not in one allocation", who, bytes, address);
  }
  return global_history + offset;
}

[[noreturn]] void kernel_violation(const char* what) {
  violation("%s, in block (%u, %u) and thread %u, %s", running->name, blockIdx.x, blockIdx.y, threadIdx.x, what);
}

// Whether nothing orders that turn before the present one.
inline bool races(uint64_t other) {
  return other >= launch_start && other != turn && (other < block_start || other >= stretch_start);
}

[[gnu::always_inline]] inline void access(const void* pointer, size_t bytes, bool writes) {
  const uint64_t offset = reinterpret_cast<uint64_t>(pointer) - arena;
  if (offset < ARENA_BYTES) {
    History* const history = global_history + offset;
    if (offset % bytes != 0) kernel_violation("makes a misaligned access");
    if (offset + bytes > ends[offset / ALIGNMENT]) kernel_violation("goes out of bounds");
    if (races(history->written) || (writes && races(history->read))) kernel_violation("races with another thread");
    if (!writes && history[bytes - 1].written == UNWRITTEN) kernel_violation("reads memory that was never written");
    if (!writes) history->read = turn;
    for (size_t i = 0; writes && i < bytes; ++i) history[i].written = turn;
  } else if (pointer >= __bss_start && pointer < _end) {
    History& history = shared_history[static_cast<const char*>(pointer) - __bss_start];
    const auto is_other = [](uint64_t other) { return other >= stretch_start && other != turn; };
    if (is_other(history.written) || (writes && is_other(history.read))) kernel_violation("races in shared memory");
    if (!writes && history.written < block_start) kernel_violation("reads shared memory that its block never wrote");
    (writes ? history.written : history.read) = turn;
  }
}

// Threads that meet at barriers take turns on stacks of their own.
struct Fiber {
  jmp_buf resume;
  bool at_barrier;
};
jmp_buf scheduler;
Fiber* fiber;

void yield() {
  if (!_setjmp(fiber->resume)) _longjmp(scheduler, 1);
}

void fiber_main() {
  for (;;) {
    yield();
    running->run(running_arguments);
  }
}

Fiber* fiber_for(unsigned thread) {
  static Fiber fibers[1024];
  static bool started[1024];
  if (!started[thread]) {
    constexpr size_t STACK_BYTES = 64 << 10;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {reserve<char>(STACK_BYTES), 0, STACK_BYTES};
    makecontext(&context, fiber_main, 0);
    fiber = &fibers[thread];
    started[thread] = true;
    if (!_setjmp(scheduler)) setcontext(&context);
  }
  return &fibers[thread];
}

// Runs a thread until it ends or reaches a barrier, and says whether it reached one.
bool take_turn(unsigned thread) {
  fiber = fiber_for(thread);
  fiber->at_barrier = false;
  threadIdx.x = thread;
  ++turn;
  if (!_setjmp(scheduler)) _longjmp(fiber->resume, 1);
  return fiber->at_barrier;
}

void run_block(unsigned threads) {
  block_start = stretch_start = turn + 1;
  bool meets = take_turn(0);
  if (!meets) {
    // Then no other thread may reach a barrier either, and none needs a stack.
    fiber = nullptr;
    for (threadIdx.x = 1; threadIdx.x < threads; ++threadIdx.x) {
      ++turn;
      running->run(running_arguments);
    }
    return;
  }
  for (;;) {
    for (unsigned thread = 1; thread < threads; ++thread) {
      if (take_turn(thread) != meets) kernel_violation("disagrees with thread 0 about a barrier");
    }
    if (!meets) return;
    stretch_start = turn + 1;
    meets = take_turn(0);
  }
}

}  // namespace

void violation(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("emulated GPU: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  abort();
}

uint64_t allocate(size_t bytes) {
  if (bytes > ARENA_BYTES || arena_used + bytes + 2 * ALIGNMENT > ARENA_BYTES) return 0;
  const uint64_t address = arena + arena_used;
  std::fill_n(ends + arena_used / ALIGNMENT, bytes / ALIGNMENT + 1, arena_used + bytes);
  arena_used += (bytes / ALIGNMENT + 2) * ALIGNMENT;
  in_use += allocations[address] = bytes;
  return address;
}

void release(uint64_t address) {
  const auto found = allocations.find(address);
  if (found == allocations.end()) violation("%#lx is freed, but is no allocation", address);
  std::fill_n(ends + (address - arena) / ALIGNMENT, found->second / ALIGNMENT + 1, 0);
  in_use -= found->second;
  allocations.erase(found);
}

size_t bytes_in_use() { return in_use; }

void will_read(const char* who, uint64_t address, size_t bytes) {
  const History* const history = history_of(who, address, bytes);
  if (std::any_of(history, history + bytes, [](History byte) { return byte.written == UNWRITTEN; })) {
    violation("%s reads memory that was never written", who);
  }
}

void will_write(const char* who, uint64_t address, size_t bytes) {
  std::fill_n(history_of(who, address, bytes), bytes, History{BEFORE_ANY_TURN, 0});
}

void barrier() {
  if (!fiber) kernel_violation("disagrees with thread 0 about a barrier");
  fiber->at_barrier = true;
  yield();
}

void run_kernel(const Kernel& kernel, Dim grid, Dim block, const void* arguments) {
  running = &kernel;
  running_arguments = arguments;
  gridDim = grid;
  launch_start = turn + 1;
  for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y) {
    for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) run_block(block.x);
  }
}

}  // namespace emulator

// What -fsanitize=thread calls. A whole struct is checked as the 32-bit words that it is made of.
extern "C" {
#define HOOKS(bytes)                                                                 \
  void __tsan_read##bytes(void* pointer) { emulator::access(pointer, bytes, false); } \
  void __tsan_write##bytes(void* pointer) { emulator::access(pointer, bytes, true); }
HOOKS(1) HOOKS(4) HOOKS(8)
void __tsan_read_range(char* pointer, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 4) __tsan_read4(pointer + at);
}
void __tsan_write_range(char* pointer, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 4) __tsan_write4(pointer + at);
}
void __tsan_read16(char* pointer) { __tsan_read_range(pointer, 16); }
void __tsan_write16(char* pointer) { __tsan_write_range(pointer, 16); }
void __tsan_init() {}
}
