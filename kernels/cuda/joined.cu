// The memory-bound kernels that read a joined projection where it lies.

#include <cstdint>
#include <string>

#include "shardwright/kernels/cuda/jit/math.h"
#include "shardwright/kernels/cuda/packs.h"

namespace shardwright::cuda {
namespace {

// A gate's activation. It rounds where the separate ops would, so joining the
// projections changes no bit here.
template <typename P>
class GateActivation {
 public:
  explicit GateActivation(const KernelCall& call)
      : dtype_(call.inputs[0].type.dtype) {
    const std::string& name = call.attributes.String("activation");
    if (name != "silu") kind_ = name == "gelu" ? Kind::kGelu : Kind::kGeluTanh;
  }

  __device__ Pack operator()(const Pack& x) const {
    if (kind_ == Kind::kSilu)
      return Rounded(Map([](float u) { return math::Silu(u); }, x));
    return Rounded(kind_ == Kind::kGelu
                       ? Map([](float u) { return math::Gelu(u); }, x)
                       : Map([](float u) { return math::GeluTanh(u); }, x));
  }

  __device__ Pack Gradient(const Pack& unrounded, const Pack& x) const {
    const Pack dy = Rounded(unrounded);
    if (kind_ == Kind::kSilu)
      return Map([](float d, float u) { return math::SiluGrad(d, u); }, dy, x);
    if (kind_ == Kind::kGelu)
      return Map([](float d, float u) { return math::GeluGrad(d, u); }, dy, x);
    return Map([](float d, float u) { return math::GeluTanhGrad(d, u); }, dy,
               x);
  }

 private:
  enum class Kind : uint8_t { kSilu, kGelu, kGeluTanh };

  template <typename Typed>
  static __device__ Pack Through(const Pack& x) {
    return Typed::Widen(Typed::Narrow(x));
  }

  __device__ Pack Rounded(const Pack& x) const {
    if constexpr (P::kWhole) {
      return Through<P>(x);
    } else {
      if (dtype_ == DType::kBF16) return Through<Packs<DType::kBF16>>(x);
      return dtype_ == DType::kF16 ? Through<Packs<DType::kF16>>(x) : x;
    }
  }

  DType dtype_;
  Kind kind_ = Kind::kSilu;
};

template <typename P>
Bound BindGateOf(const KernelCall& call) {
  const P x(call.inputs[0]);
  const P y(call.outputs[0]);
  const GateActivation<P> activation(call);
  const int64_t half = call.outputs[0].type.dim(-1);
  return BindRowPacks(*call.stream, call.outputs[0].type.elements() / half,
                      half,
                      [=] __device__(int64_t row, int64_t column, int count) {
                        const int64_t i = (2 * row * half) + column;
                        const auto gate = x.Fetch(i, count);
                        const auto up = x.Fetch(i + half, count);
                        y.Store((row * half) + column, count,
                                activation(P::Widen(gate)) * P::Widen(up));
                      });
}

// A thread has the same columns of both halves, so dx may lie over x.
template <typename P>
Bound BindGateGradOf(const KernelCall& call) {
  const P x(call.inputs[0]);
  const P dy(call.inputs[1]);
  const P dx(call.outputs[0]);
  const GateActivation<P> activation(call);
  const int64_t half = call.inputs[1].type.dim(-1);
  return BindRowPacks(
      *call.stream, call.inputs[1].type.elements() / half, half,
      [=] __device__(int64_t row, int64_t column, int count) {
        const int64_t i = (2 * row * half) + column;
        const auto raw_gate = x.Fetch(i, count);
        const auto raw_up = x.Fetch(i + half, count);
        const Pack dresult = dy.Load((row * half) + column, count);
        const Pack gate = P::Widen(raw_gate);
        dx.Store(i, count,
                 activation.Gradient(dresult * P::Widen(raw_up), gate));
        dx.Store(i + half, count, dresult * activation(gate));
      });
}

// The first `rotated` heads of each token turn, and the others are copied
// unless they are in place. A thread has both elements of its pairs.
template <typename P>
Bound BindJoinedRopeOf(const KernelCall& call) {
  const P x(call.inputs[0]);
  const WidePacks<P> table(call.inputs[1]);
  const P y(call.outputs[0]);
  const int64_t heads = call.inputs[0].type.dim(-2);
  const int64_t size = call.inputs[0].type.dim(-1);
  const int64_t half = size / 2;
  const int64_t rotated = call.attributes.Int("heads");
  const int64_t visited =
      call.inputs[0].data == call.outputs[0].data ? rotated : heads;
  const float sign = call.attributes.Bool("inverse") ? -1 : 1;
  return BindRowPacks(
      *call.stream, call.inputs[1].type.elements() / size * visited, half,
      [=] __device__(int64_t row, int64_t column, int count) {
        const int64_t token = row / visited;
        const int64_t head = row - (token * visited);
        const int64_t i = (((token * heads) + head) * size) + column;
        const int64_t angle = (token * size) + column;
        const Pack a = x.Load(i, count);
        const Pack b = x.Load(i + half, count);
        const Pack cos = table.Load(angle, count);
        const Pack sin = table.Load(angle + half, count) * sign;
        const auto choose = [turns = head < rotated](float turned, float same) {
          return turns ? turned : same;
        };
        y.Store(i, count, Map(choose, (a * cos) - (b * sin), a));
        y.Store(i + half, count, Map(choose, (b * cos) + (a * sin), b));
      });
}

template <typename P>
Bound BindAddBiasOf(Stream& stream, const Buffer& matrix, int64_t pitch,
                    const Buffer& bias) {
  const P sums(matrix);
  const P terms(bias);
  return BindRowPacks(
      stream, matrix.type.dim(0), matrix.type.dim(1),
      [=] __device__(int64_t row, int64_t column, int count) {
        const int64_t i = (row * pitch) + column;
        sums.Store(i, count, sums.Load(i, count) + terms.Load(column, count));
      });
}

// Each of these ops works on the two halves of its first operand's rows.
template <typename Bind>
Bound WithHalfRows(const KernelCall& call, const Bind& bind) {
  const TensorType& x = call.inputs[0].type;
  return WithPacks(x.dtype, HasWholePacks(call, x.dim(-1) / 2), bind);
}

Bound BindGate(const KernelCall& call) {
  return WithHalfRows(call, [&]<typename P>(P) { return BindGateOf<P>(call); });
}

Bound BindGateGrad(const KernelCall& call) {
  return WithHalfRows(call,
                      [&]<typename P>(P) { return BindGateGradOf<P>(call); });
}

Bound BindJoinedRope(const KernelCall& call) {
  return WithHalfRows(call,
                      [&]<typename P>(P) { return BindJoinedRopeOf<P>(call); });
}

}  // namespace

Bound BindAddBias(Stream& stream, const Buffer& matrix, int64_t pitch,
                  const Buffer& bias) {
  const bool whole =
      pitch % kPack == 0 &&
      HasWholePacks({.inputs = {matrix, bias}}, matrix.type.dim(1));
  return WithPacks(matrix.type.dtype, whole, [&]<typename P>(P) {
    return BindAddBiasOf<P>(stream, matrix, pitch, bias);
  });
}

void AddJoinedKernels(Binders& binders) {
  binders["gate"] = BindGate;
  binders["gate_grad"] = BindGateGrad;
  binders["joined_rope"] = BindJoinedRope;
}

}  // namespace shardwright::cuda
