// The module that `lib.rs` builds, for a page or for Node.

export const COLUMNS = 7;
export const ROWS = 6;

/** Takes the bytes of the module and of a policy's file. Throws the cause of any failure. */
export async function openGame(module, policy) {
  const { exports } = (await WebAssembly.instantiate(module)).instance;
  // The memory may move when it grows, so it is looked up after the call.
  const buffer = (length) => {
    const address = exports.buffer(length) >>> 0;
    return new Uint8Array(exports.memory.buffer, address, length);
  };
  const checked = (status) => {
    if (status < 0) throw new Error(new TextDecoder().decode(buffer(exports.buffer_len())));
    return status;
  };
  buffer(policy.byteLength).set(new Uint8Array(policy));
  checked(exports.load_policy());
  return {
    restart: () => checked(exports.new_game()),
    choose: () => ({
      column: checked(exports.choose()),
      ratings: Array.from({ length: COLUMNS }, (_, column) => exports.rating(column)),
    }),
    play: (column) => ["going", "won", "drawn"][checked(exports.play(column))],
  };
}
