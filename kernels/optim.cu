// Optimiser steps: clipping, decay, moments and the update, over several parameters at once.

#include "common.cuh"

struct Step {
  const double* rates;
  const double* guard;    // Null, or a number that must be finite for anything to move.
  const double* squares;  // Null, or the squared norm of all gradients.
  double norm_limit, l2_decay, decoupled_decay;
};

template <class T, int MOMENTS> struct Parameter {
  u64 count;
  T* values;
  const T* gradients;
  T* moments[MOMENTS];
};

// Whether this thread has anything to do.
DEVICE bool takes_part(const Step& step, u64 count) {
  return u64(blockIdx.x) * BLOCK + threadIdx.x < count && (!step.guard || fabs(*step.guard) < HUGE_VAL);
}

// The parts of a step that every rule applies alike.
template <class T> struct Conditioning {
  T clip_scale, l2_decay, kept;
  DEVICE explicit Conditioning(const Step& step)
      : clip_scale(step.squares ? T(fmin(step.norm_limit / (sqrt(*step.squares) + 1e-6), 1.0)) : T(1)),
        l2_decay(T(step.l2_decay)),
        kept(T(1 - step.rates[0] * step.decoupled_decay)) {}
  DEVICE T gradient(T raw, T value) const { return fma(l2_decay, value, raw * clip_scale); }
  DEVICE T moved(T value, T direction, T step_size) const { return fma(direction, -step_size, value * kept); }
};

// As on the CPU, where subnormal moments would be slow: 1e8 times the least normal number.
DEVICE float flush(float moment) { return fabs(moment) < 1.17549435e-30f ? 0 : moment; }
DEVICE double flush(double moment) { return fabs(moment) < 2.2250738585072014e-300 ? 0 : moment; }

template <class T> struct Adam {
  Step step;
  double beta1, beta2, eps;
  Parameter<T, 2> parameters[SLOTS];
  DEVICE void run() const {
    const Parameter<T, 2> p = parameters[blockIdx.y];
    if (!takes_part(step, p.count)) return;
    const Conditioning<T> conditioning(step);
    // Both bias corrections are folded into the step size and epsilon.
    const double root_correction = sqrt(step.rates[2]);
    const T step_size = T(step.rates[0] * root_correction / step.rates[1]), least = T(eps * root_correction);
    FOR_EACH(i, p.count) {
      const T gradient = conditioning.gradient(p.gradients[i], p.values[i]);
      const T mean = flush(fma(T(beta1), p.moments[0][i], T(1 - beta1) * gradient));
      const T variance = flush(fma(T(beta2), p.moments[1][i], T(1 - beta2) * gradient * gradient));
      p.values[i] = conditioning.moved(p.values[i], mean / (sqrt(variance) + least), step_size);
      p.moments[0][i] = mean;
      p.moments[1][i] = variance;
    }
  }
};
FLOAT_KERNELS(adam, Adam)

template <class T> struct Sgd {
  Step step;
  double momentum;
  u64 nesterov;
  Parameter<T, 1> parameters[SLOTS];
  DEVICE void run() const {
    const Parameter<T, 1> p = parameters[blockIdx.y];
    if (!takes_part(step, p.count)) return;
    const Conditioning<T> conditioning(step);
    FOR_EACH(i, p.count) {
      const T gradient = conditioning.gradient(p.gradients[i], p.values[i]);
      const T velocity = flush(fma(T(momentum), p.moments[0][i], gradient));
      const T direction = nesterov ? fma(T(momentum), velocity, gradient) : velocity;
      p.values[i] = conditioning.moved(p.values[i], direction, T(step.rates[0]));
      p.moments[0][i] = velocity;
    }
  }
};
FLOAT_KERNELS(sgd, Sgd)

template <class T> struct RmsProp {
  Step step;
  double alpha, eps, momentum;
  u64 centered;
  Parameter<T, 3> parameters[SLOTS];
  DEVICE void run() const {
    const Parameter<T, 3> p = parameters[blockIdx.y];
    if (!takes_part(step, p.count)) return;
    const Conditioning<T> conditioning(step);
    const T rest = T(1 - alpha), mean_rest = centered ? rest : T(0);
    FOR_EACH(i, p.count) {
      const T gradient = conditioning.gradient(p.gradients[i], p.values[i]);
      const T square = flush(fma(T(alpha), p.moments[0][i], rest * gradient * gradient));
      const T mean = flush(fma(T(alpha), p.moments[1][i], mean_rest * gradient));
      const T variance = at_least(fma(mean, -mean, square), T(0));
      const T velocity = flush(fma(T(momentum), p.moments[2][i], gradient / (sqrt(variance) + T(eps))));
      p.values[i] = conditioning.moved(p.values[i], velocity, T(step.rates[0]));
      p.moments[0][i] = square;
      p.moments[1][i] = mean;
      p.moments[2][i] = velocity;
    }
  }
};
FLOAT_KERNELS(rms_prop, RmsProp)
