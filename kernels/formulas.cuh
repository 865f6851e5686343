// The element-wise ops and their derivatives. The codes are those of src/backend/cuda/words.rs.
#pragma once

#include "common.cuh"

enum class UnaryCode : u64 {
  Identity, Neg, Abs, Square, Sqrt, Exp, Ln, Tanh, Sigmoid, Softplus, Relu, Recip, Sin, Cos, Gelu,
  Pow, Add, Mul, Div, Clamp, Huber,
};

enum class BinaryOp : u64 {
  Add, Sub, Mul, Div, Minimum, Maximum, Keep, Equal, NotEqual, Less, LessOrEqual,
};

struct UnaryOp {
  UnaryCode code;
  double first, second;
};

template <class T> DEVICE T sigmoid(T x) { return T(1) / (T(1) + exp(-x)); }

template <class T> DEVICE T normal_below(T x) { return T(0.5) * erfc(-x * T(0.7071067811865476)); }

template <class T> DEVICE T apply(UnaryOp op, T x) {
  const T first = T(op.first);
  switch (op.code) {
    case UnaryCode::Identity: break;
    case UnaryCode::Neg: return -x;
    case UnaryCode::Abs: return fabs(x);
    case UnaryCode::Square: return x * x;
    case UnaryCode::Sqrt: return sqrt(x);
    case UnaryCode::Exp: return exp(x);
    case UnaryCode::Ln: return log(x);
    case UnaryCode::Tanh: return tanh(x);
    case UnaryCode::Sigmoid: return sigmoid(x);
    case UnaryCode::Softplus: return at_least(x, T(0)) + log1p(exp(-fabs(x)));
    case UnaryCode::Relu: return at_least(x, T(0));
    case UnaryCode::Recip: return T(1) / x;
    case UnaryCode::Sin: return sin(x);
    case UnaryCode::Cos: return cos(x);
    case UnaryCode::Gelu: return x * normal_below(x);
    case UnaryCode::Pow: return pow(x, first);
    case UnaryCode::Add: return x + first;
    case UnaryCode::Mul: return x * first;
    case UnaryCode::Div: return x / first;
    case UnaryCode::Clamp: return at_most(at_least(x, first), T(op.second));
    case UnaryCode::Huber: {
      const T slope = at_most(fabs(x), first);
      return slope * (fabs(x) - T(0.5) * slope);
    }
  }
  return x;
}

// `dy` times the slope at `x`, where `y` is the op's result.
template <class T> DEVICE T chain(UnaryOp op, T x, T y, T dy) {
  const T first = T(op.first);
  switch (op.code) {
    case UnaryCode::Identity:
    case UnaryCode::Add: break;
    case UnaryCode::Neg: return -dy;
    case UnaryCode::Abs: return x == 0 ? T(0) : dy * (x != x ? x : copysign(T(1), x));
    case UnaryCode::Square: return dy * (x + x);
    case UnaryCode::Sqrt: return dy / (y + y);
    case UnaryCode::Exp: return dy * y;
    case UnaryCode::Ln: return dy / x;
    case UnaryCode::Tanh: return dy * fma(y, -y, T(1));
    case UnaryCode::Sigmoid: return dy * y * (T(1) - y);
    case UnaryCode::Softplus: return dy * sigmoid(x);
    case UnaryCode::Relu: return y <= 0 ? T(0) : dy;
    case UnaryCode::Recip: return -dy * y * y;
    case UnaryCode::Sin: return dy * cos(x);
    case UnaryCode::Cos: return dy * -sin(x);
    case UnaryCode::Gelu: return dy * (normal_below(x) + x * exp(T(-0.5) * x * x) * T(0.3989422804014327));
    case UnaryCode::Pow: return first == 0 ? T(0) : dy * (first * pow(x, T(op.first - 1)));
    case UnaryCode::Mul: return dy * first;
    case UnaryCode::Div: return dy / first;
    case UnaryCode::Clamp: return x > first && x < T(op.second) ? dy : T(0);
    case UnaryCode::Huber: return dy * at_most(at_least(x, -first), first);
  }
  return dy;
}

template <class T> DEVICE T apply(BinaryOp op, T a, T b) {
  switch (op) {
    case BinaryOp::Add: break;
    case BinaryOp::Sub: return a - b;
    case BinaryOp::Mul: return a * b;
    case BinaryOp::Div: return a / b;
    case BinaryOp::Minimum: return minimum(a, b);
    case BinaryOp::Maximum: return maximum(a, b);
    case BinaryOp::Keep: return b == 0 ? T(0) : a;
    case BinaryOp::Equal: return T(a == b);
    case BinaryOp::NotEqual: return T(a != b);
    case BinaryOp::Less: return T(a < b);
    case BinaryOp::LessOrEqual: return T(a <= b);
  }
  return a + b;
}

// A tie splits the gradient.
template <class T> DEVICE T share_if_larger(T x, T other, T dy) {
  return x < other ? T(0) : x == other ? dy * T(0.5) : dy;
}

// `dy` times the partial derivative for `a` or, if `right`, for `b`.
template <class T> DEVICE T chain(BinaryOp op, bool right, T a, T b, T dy) {
  const T own = right ? b : a, other = right ? a : b;
  switch (op) {
    case BinaryOp::Add: return dy;
    case BinaryOp::Sub: return right ? -dy : dy;
    case BinaryOp::Mul: return dy * other;
    case BinaryOp::Div: return right ? -dy * (a / b / b) : dy / b;
    case BinaryOp::Minimum: return share_if_larger(other, own, dy);
    case BinaryOp::Maximum: return share_if_larger(own, other, dy);
    case BinaryOp::Keep: return right || b == 0 ? T(0) : dy;
    default: return T(0);
  }
}
