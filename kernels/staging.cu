// Hands out uploads from the inbox, whose layout src/backend/cuda/staging.rs describes.

#include "common.cuh"

struct Deliver {
  const u64* inbox;
  u64 round;
  DEVICE void run() const {
    const u64 end = inbox[2 * round + 1];
    for (u64 at = inbox[2 * round]; at < end;) {
      const u64 address = inbox[at], bytes = inbox[at + 1];
      const u64* const contents = inbox + at + 2;
      if ((address | bytes) % 4 == 0) {
        FOR_EACH(i, bytes / 4) reinterpret_cast<u32*>(address)[i] = reinterpret_cast<const u32*>(contents)[i];
      } else {
        FOR_EACH(i, bytes) reinterpret_cast<u8*>(address)[i] = reinterpret_cast<const u8*>(contents)[i];
      }
      at += 2 + (bytes + 7) / 8;
    }
  }
};
KERNEL(deliver_u8, Deliver)
