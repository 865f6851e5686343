// The steps of a GRU or an LSTM, as in src/backend/cpu/recurrent.rs. A thread takes one unit of one
// sequence, and a pointer is to one step's rows.

#include "formulas.cuh"

struct Cells {
  u64 count, width, is_lstm;

  DEVICE u64 gates() const { return is_lstm ? 4 : 3; }
  DEVICE u64 state_parts() const { return is_lstm ? 2 : 1; }
  DEVICE u64 saved_parts() const { return is_lstm ? 6 : 4; }

  // The place of unit `i` in one part of rows of `parts`.
  DEVICE u64 at(u64 i, u64 part, u64 parts) const { return (i / width * parts + part) * width + i % width; }

  template <class T> DEVICE T masked(T x, const T* continues, u64 i) const {
    return continues ? x * continues[i / width] : x;
  }
};

// What the weight multiplies in the first step.
template <class T> struct UnrollStart {
  Cells c;
  T* hidden;
  const T *start, *continues;
  DEVICE void run() const {
    FOR_EACH(i, c.count) hidden[i] = c.masked(start[c.at(i, 0, c.state_parts())], continues, i);
  }
};
FLOAT_KERNELS(unroll_start, UnrollStart)

// `next_hidden` is null in the last step.
template <class T> struct UnrollStep {
  Cells c;
  T *out, *saved, *next_hidden;
  const T *inputs, *terms, *bias, *previous, *continues, *next_continues;

  DEVICE T input_term(u64 i, u64 gate) const { return inputs[c.at(i, gate, c.gates())]; }
  DEVICE T hidden_term(u64 i, u64 gate) const {
    return terms[c.at(i, gate, c.gates())] + bias[gate * c.width + i % c.width];
  }
  DEVICE T sum(u64 i, u64 gate) const { return input_term(i, gate) + hidden_term(i, gate); }
  DEVICE T save(u64 i, u64 part, T value) const { return saved[c.at(i, part, c.saved_parts())] = value; }

  DEVICE T gru(u64 i) const {
    const T reset = save(i, 0, sigmoid(sum(i, 0))), update = save(i, 1, sigmoid(sum(i, 1)));
    const T candidate = save(i, 2, tanh(input_term(i, 2) + reset * save(i, 3, hidden_term(i, 2))));
    return (c.masked(previous[i], continues, i) - candidate) * update + candidate;
  }

  DEVICE T lstm(u64 i) const {
    const T input = save(i, 0, sigmoid(sum(i, 0))), forget = save(i, 1, sigmoid(sum(i, 1)));
    const T candidate = save(i, 2, tanh(sum(i, 2))), output = save(i, 3, sigmoid(sum(i, 3)));
    const T cell = save(i, 4, c.masked(previous[c.at(i, 1, 2)], continues, i));
    const T next = out[c.at(i, 1, 2)] = forget * cell + input * candidate;
    return output * save(i, 5, tanh(next));
  }

  DEVICE void run() const {
    FOR_EACH(i, c.count) {
      const T h = out[c.at(i, 0, c.state_parts())] = c.is_lstm ? lstm(i) : gru(i);
      if (next_hidden) next_hidden[i] = c.masked(h, next_continues, i);
    }
  }
};
FLOAT_KERNELS(unroll_step, UnrollStep)

// What a step passes back to the state before it: `dstate` directly, and `dhidden` through the
// weight. `dhidden` is null if there is no such step.
template <class T> struct Passed {
  T* dstate;
  const T *dhidden, *continues;
  DEVICE T total(const Cells& c, u64 i, u64 part) const {
    if (!dhidden) return 0;
    const T direct = dstate[c.at(i, part, c.state_parts())];
    return c.masked(part == 0 ? direct + dhidden[i] : direct, continues, i);
  }
};

template <class T> struct UnrollStepGradient {
  Cells c;
  Passed<T> next;
  T *dinputs, *dterms;
  const T *saved, *hidden, *dy;

  DEVICE static T through_tanh(T dy, T y) { return dy * fma(y, -y, T(1)); }
  DEVICE static T through_sigmoid(T dy, T y) { return dy * y * (T(1) - y); }

  DEVICE T load(u64 i, u64 part) const { return saved[c.at(i, part, c.saved_parts())]; }
  DEVICE T after(u64 i, u64 part) const { return dy[c.at(i, part, c.state_parts())] + next.total(c, i, part); }
  DEVICE void store(u64 i, u64 gate, T gradient, T hidden_factor = 1) const {
    dinputs[c.at(i, gate, c.gates())] = gradient;
    dterms[c.at(i, gate, c.gates())] = gradient * hidden_factor;
  }

  DEVICE void gru(u64 i) const {
    const T reset = load(i, 0), update = load(i, 1), candidate = load(i, 2), dh = after(i, 0);
    const T dn = through_tanh(dh * (T(1) - update), candidate);
    store(i, 0, through_sigmoid(dn * load(i, 3), reset));
    store(i, 1, through_sigmoid(dh * (hidden[i] - candidate), update));
    store(i, 2, dn, reset);
    next.dstate[i] = dh * update;
  }

  DEVICE void lstm(u64 i) const {
    const T input = load(i, 0), forget = load(i, 1), candidate = load(i, 2), output = load(i, 3);
    const T squashed = load(i, 5), dh = after(i, 0), dc = after(i, 1) + through_tanh(dh * output, squashed);
    store(i, 0, through_sigmoid(dc * candidate, input));
    store(i, 1, through_sigmoid(dc * load(i, 4), forget));
    store(i, 2, through_tanh(dc * input, candidate));
    store(i, 3, through_sigmoid(dh * squashed, output));
    next.dstate[c.at(i, 0, 2)] = 0;
    next.dstate[c.at(i, 1, 2)] = dc * forget;
  }

  DEVICE void run() const { FOR_EACH(i, c.count) c.is_lstm ? lstm(i) : gru(i); }
};
FLOAT_KERNELS(unroll_step_gradient, UnrollStepGradient)

template <class T> struct UnrollStartGradient {
  Cells c;
  Passed<T> first;
  DEVICE void run() const {
    FOR_EACH(i, c.count) {
      for (u64 part = 0; part < c.state_parts(); ++part) {
        first.dstate[c.at(i, part, c.state_parts())] = first.total(c, i, part);
      }
    }
  }
};
FLOAT_KERNELS(unroll_start_gradient, UnrollStartGradient)
