// The formulas of src/fused.rs, each with its derivatives. `Formula` in src/backend/kernel.rs lists
// their inputs and outputs, and the codes are those of src/backend/cuda/words.rs.

#include "formulas.cuh"

enum class FormulaCode : u64 {
  Scale, SquaredLoss, HuberLoss, ClippedSurrogate, SoftValue, Gaussian, SquashedGaussian,
};

constexpr double LOG_ROOT_TAU = 0.9189385332046728;

template <class T> struct Formula {
  u64 count;
  FormulaCode code;
  double settings[3];
  const T* in[4];
  T* out[6];
  DEVICE void run() const {
    FOR_EACH(i, count) {
      const T x = in[0][i], first = T(settings[0]);
      switch (code) {
        case FormulaCode::Scale:
          out[0][i] = x * in[1][0];
          out[1][i] = in[1][0];
          break;
        case FormulaCode::SquaredLoss:
        case FormulaCode::HuberLoss: {
          const T error = x - in[1][i], slope = at_most(at_least(error, -first), first);
          const bool is_huber = code == FormulaCode::HuberLoss;
          out[0][i] = is_huber ? slope * (error - T(0.5) * slope) : error * error;
          out[1][i] = is_huber ? slope : error + error;
          out[2][i] = error;
          break;
        }
        case FormulaCode::ClippedSurrogate: {
          const T ratio = exp(x), clipped = at_most(at_least(ratio, in[2][0]), in[3][0]);
          const T free = ratio * in[1][i], held = clipped * in[1][i];
          out[0][i] = minimum(free, held);
          out[1][i] = held < free ? T(0) : free;
          out[2][i] = ratio - T(1) - x;
          out[3][i] = T(clipped != ratio);
          break;
        }
        case FormulaCode::SoftValue: {
          const T other = in[1][i], alpha = in[3][0], share = x == other ? T(0.5) : T(x < other);
          out[0][i] = minimum(x, other) - in[2][i] * alpha;
          out[1][i] = share;
          out[2][i] = T(1) - share;
          out[3][i] = -alpha;
          break;
        }
        case FormulaCode::Gaussian: {
          const T log_std = in[1][i], precision = exp(-log_std), z = (in[2][i] - x) * precision;
          out[0][i] = T(-0.5) * z * z - (log_std + T(LOG_ROOT_TAU));
          out[1][i] = z * precision;
          out[2][i] = z * z - T(1);
          break;
        }
        case FormulaCode::SquashedGaussian: {
          const T free = in[1][i], noise = in[2][i], high = T(settings[1]);
          const T log_std = at_most(at_least(free, first), high), passes = T(free > first && free < high);
          const T offset = exp(log_std) * noise, action = tanh(offset + x);
          const T slope = fma(action, -action, T(1)), floored = slope + T(settings[2]);
          const T by_mean = (action + action) * slope / floored;
          out[0][i] = action;
          out[1][i] = slope;
          out[2][i] = passes * slope * offset;
          out[3][i] = -(log_std + (T(0.5) * noise * noise + T(LOG_ROOT_TAU)) + log(floored));
          out[4][i] = by_mean;
          out[5][i] = passes * (by_mean * offset - T(1));
          break;
        }
      }
    }
  }
};
FLOAT_KERNELS(formula, Formula)

// A thread takes a row.
template <class T> struct Categorical {
  T* log_p;
  u64 count;
  const T* logits;
  const u32* chosen;
  u64 width;
  T *entropies, *log_p_slopes, *entropy_slopes;
  DEVICE void run() const {
    FOR_EACH(row, count) {
      const u64 first = row * width, end = first + width, choice = first + chosen[row];
      T peak = negative_infinity<T>(), total = 0, entropy = 0;
      for (u64 i = first; i < end; ++i) peak = maximum(peak, logits[i]);
      for (u64 i = first; i < end; ++i) total += exp(logits[i] - peak);
      const T log_total = log(total);
      for (u64 i = first; i < end; ++i) entropy -= exp(logits[i] - peak) / total * (logits[i] - peak - log_total);
      for (u64 i = first; i < end; ++i) {
        const T p = exp(logits[i] - peak) / total;
        log_p_slopes[i] = T(i == choice) - p;
        entropy_slopes[i] = -p * (logits[i] - peak - log_total + entropy);
      }
      log_p[row] = logits[choice] - peak - log_total;
      entropies[row] = entropy;
    }
  }
};
FLOAT_KERNELS(categorical, Categorical)
