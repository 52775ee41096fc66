// The memory-bound kernels that read a joined projection where it lies. Each is
// compiled for each type, and issues all its loads before it computes.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string>
#include <type_traits>

#include "shardwright/kernels/cuda/jit/math.h"
#include "shardwright/kernels/cuda/launch.h"

namespace shardwright::cuda {
// The kernels are compiled as one unit, so these names have a scope of their
// own.
namespace joined_kernels {
namespace {

// What a thread takes of a row, if the row's parts are aligned.
constexpr int kWideStrip = 8;

// N neighbouring elements, which move as words of up to 16 bytes.
template <typename T, int N>
struct Strip {
  struct alignas(std::min<size_t>(N * sizeof(T), 16)) Words {
    std::conditional_t<N == 1, T, uint32_t> at[N == 1 ? 1 : N * sizeof(T) / 4];
  };

  static __device__ Strip Load(const void* data, int64_t i) {
    const Words words =
        *reinterpret_cast<const Words*>(static_cast<const T*>(data) + i);
    Strip strip;
    memcpy(static_cast<void*>(&strip), &words, sizeof(strip));
    return strip;
  }

  __device__ void Store(void* data, int64_t i) const {
    Words words;
    memcpy(static_cast<void*>(&words), this, sizeof(words));
    *reinterpret_cast<Words*>(static_cast<T*>(data) + i) = words;
  }

  __device__ float operator[](int k) const { return static_cast<float>(at[k]); }
  __device__ void Set(int k, float value) { at[k] = static_cast<T>(value); }

  T at[N];
};

template <typename T>
__device__ float RoundedTo(float x) {
  return static_cast<float>(static_cast<T>(x));
}

// A kernel that calls body.Do<T, N>(row, column) for each strip of `rows` rows
// of `width` elements.
template <typename T, int N, typename Body>
Bound BindStripsAs(Stream& stream, int64_t rows, int64_t width, Body body) {
  const int64_t per_row = width / N;
  return BindEach(stream, rows * per_row, [=] __device__(int64_t n) {
    body.template Do<T, N>(n / per_row, n % per_row * N);
  });
}

// The same in the type of `tensors`' first, with the widest strips that all of
// them allow.
template <typename Body>
Bound BindStrips(Stream& stream, std::initializer_list<Buffer> tensors,
                 int64_t rows, int64_t width, const Body& body) {
  const bool wide =
      width % kWideStrip == 0 &&
      std::all_of(tensors.begin(), tensors.end(), [](const Buffer& tensor) {
        return reinterpret_cast<uintptr_t>(tensor.data) % 16 == 0;
      });
  switch (tensors.begin()->type.dtype) {
    case DType::kBF16:
      return (wide ? BindStripsAs<__nv_bfloat16, kWideStrip, Body>
                   : BindStripsAs<__nv_bfloat16, 1, Body>)(stream, rows, width,
                                                           body);
    case DType::kF16:
      return (wide ? BindStripsAs<__half, kWideStrip, Body>
                   : BindStripsAs<__half, 1, Body>)(stream, rows, width, body);
    default:
      return (wide ? BindStripsAs<float, kWideStrip, Body>
                   : BindStripsAs<float, 1, Body>)(stream, rows, width, body);
  }
}

enum class Activation : uint8_t { kSilu, kGelu, kGeluTanh };

Activation ActivationOf(const KernelCall& call) {
  const std::string& name = call.attributes.String("activation");
  if (name == "silu") return Activation::kSilu;
  return name == "gelu" ? Activation::kGelu : Activation::kGeluTanh;
}

struct Gate {
  template <typename T, int N>
  __device__ void Do(int64_t row, int64_t column) const {
    const int64_t i = (2 * row * half) + column;
    const auto gate = Strip<T, N>::Load(x, i);
    const auto up = Strip<T, N>::Load(x, i + half);
    Strip<T, N> result;
#pragma unroll
    for (int k = 0; k < N; ++k) {
      float activated = 0;
      if (activation == Activation::kSilu) {
        activated = math::Silu(gate[k]);
      } else if (activation == Activation::kGelu) {
        activated = math::Gelu(gate[k]);
      } else {
        activated = math::GeluTanh(gate[k]);
      }
      result.Set(k, RoundedTo<T>(activated) * up[k]);
    }
    result.Store(y, (row * half) + column);
  }

  const void* x;
  void* y;
  int64_t half;
  Activation activation;
};

// A thread has the same columns of both halves, so dx may lie over x.
struct GateGrad {
  template <typename T, int N>
  __device__ void Do(int64_t row, int64_t column) const {
    const int64_t i = (2 * row * half) + column;
    auto gate = Strip<T, N>::Load(x, i);
    auto up = Strip<T, N>::Load(x, i + half);
    const auto dresult = Strip<T, N>::Load(dy, (row * half) + column);
#pragma unroll
    for (int k = 0; k < N; ++k) {
      const float dactivated = RoundedTo<T>(dresult[k] * up[k]);
      float activated = 0;
      float dgate = 0;
      if (activation == Activation::kSilu) {
        activated = math::Silu(gate[k]);
        dgate = math::SiluGrad(dactivated, gate[k]);
      } else if (activation == Activation::kGelu) {
        activated = math::Gelu(gate[k]);
        dgate = math::GeluGrad(dactivated, gate[k]);
      } else {
        activated = math::GeluTanh(gate[k]);
        dgate = math::GeluTanhGrad(dactivated, gate[k]);
      }
      gate.Set(k, dgate);
      up.Set(k, dresult[k] * RoundedTo<T>(activated));
    }
    gate.Store(dx, i);
    up.Store(dx, i + half);
  }

  const void* x;
  const void* dy;
  void* dx;
  int64_t half;
  Activation activation;
};

// Its rows are the first `visited` heads of each token. A thread has both
// elements of its pairs, so it may work in place.
struct Rope {
  template <typename T, int N>
  __device__ void Do(int64_t row, int64_t column) const {
    const int64_t token = row / visited;
    const int64_t head = row % visited;
    const int64_t i = (((token * heads) + head) * 2 * half) + column;
    auto first = Strip<T, N>::Load(x, i);
    auto second = Strip<T, N>::Load(x, i + half);
    const int64_t angle = (token * 2 * half) + column;
    const auto cos = Strip<float, N>::Load(table, angle);
    const auto sin = Strip<float, N>::Load(table, angle + half);
#pragma unroll
    for (int k = 0; k < N; ++k) {
      if (head >= rotated) continue;
      const float a = first[k];
      const float b = second[k];
      first.Set(k, (a * cos[k]) - (b * (sign * sin[k])));
      second.Set(k, (b * cos[k]) + (a * (sign * sin[k])));
    }
    first.Store(y, i);
    second.Store(y, i + half);
  }

  const void* x;
  const void* table;
  void* y;
  int64_t heads;
  int64_t rotated;
  int64_t visited;
  int64_t half;
  float sign;
};

struct AddBias {
  template <typename T, int N>
  __device__ void Do(int64_t row, int64_t column) const {
    auto sums = Strip<T, N>::Load(matrix, (row * pitch) + column);
    const auto terms = Strip<T, N>::Load(bias, column);
#pragma unroll
    for (int k = 0; k < N; ++k) sums.Set(k, sums[k] + terms[k]);
    sums.Store(matrix, (row * pitch) + column);
  }

  void* matrix;
  const void* bias;
  int64_t pitch;
};

Bound BindGate(const KernelCall& call) {
  const Buffer& x = call.inputs[0];
  const Buffer& y = call.outputs[0];
  const int64_t half = y.type.dim(-1);
  return BindStrips(*call.stream, {x, y}, y.type.elements() / half, half,
                    Gate{x.data, y.data, half, ActivationOf(call)});
}

Bound BindGateGrad(const KernelCall& call) {
  const Buffer& x = call.inputs[0];
  const Buffer& dy = call.inputs[1];
  const Buffer& dx = call.outputs[0];
  const int64_t half = dy.type.dim(-1);
  return BindStrips(
      *call.stream, {x, dy, dx}, dy.type.elements() / half, half,
      GateGrad{x.data, dy.data, dx.data, half, ActivationOf(call)});
}

Bound BindRope(const KernelCall& call) {
  const Buffer& x = call.inputs[0];
  const Buffer& table = call.inputs[1];
  const Buffer& y = call.outputs[0];
  const int64_t heads = x.type.dim(-2);
  const int64_t size = x.type.dim(-1);
  const int64_t rotated = call.attributes.Int("heads");
  const int64_t visited = x.data == y.data ? rotated : heads;
  const float sign = call.attributes.Bool("inverse") ? -1 : 1;
  return BindStrips(*call.stream, {x, table, y},
                    table.type.elements() / size * visited, size / 2,
                    Rope{x.data, table.data, y.data, heads, rotated, visited,
                         size / 2, sign});
}

}  // namespace
}  // namespace joined_kernels

Bound BindAddBias(Stream& stream, const Buffer& matrix, int64_t pitch,
                  const Buffer& bias) {
  // The second row shows whether the pitch keeps the rows aligned.
  const Buffer second_row{
      matrix.type, matrix.As<char>() + (pitch * SizeOf(matrix.type.dtype))};
  return joined_kernels::BindStrips(
      stream, {matrix, second_row, bias}, matrix.type.dim(0),
      matrix.type.dim(1),
      joined_kernels::AddBias{matrix.data, bias.data, pitch});
}

void AddJoinedKernels(Binders& binders) {
  binders["gate"] = joined_kernels::BindGate;
  binders["gate_grad"] = joined_kernels::BindGateGrad;
  binders["joined_rope"] = joined_kernels::BindRope;
}

}  // namespace shardwright::cuda
