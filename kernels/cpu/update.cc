#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <string_view>

#include "shardwright/base/status.h"
#include "shardwright/ir/rounding.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/reduction.h"
#include "shardwright/kernels/cpu/simd/row_loops.h"
#include "shardwright/kernels/cpu/simd/update_loops.h"
#include "shardwright/kernels/update_rules.h"

namespace shardwright::cpu {
namespace {

absl::StatusOr<Work> BindSumSquares(const KernelCall& call) {
  auto* total = call.outputs[0].As<float>();
  const Floats x = FloatsOf(call.inputs[1]);
  const int64_t count = call.inputs[1].type.elements();
  const int64_t part = PartLength({.length = count});
  const int64_t parts = CeilDiv(count, part);
  SW_RETURN_IF_ERROR(CheckWorkspace(call, parts * 4));
  auto* partials = reinterpret_cast<float*>(call.workspace.data());
  return [=](ThreadPool& pool) {
    pool.Run(parts, [&](int64_t i, int /*thread*/) {
      const Floats run = x + (i * part);
      partials[i] =
          RowLoops::Get().dot(run, run, std::min(part, count - (i * part)));
    });
    *total +=
        static_cast<float>(std::accumulate(partials, partials + parts, 0.0));
    return absl::OkStatus();
  };
}

Work BindAssignIf(const KernelCall& call) {
  auto* state = call.outputs[0].As<float>();
  const auto* x = call.inputs[1].As<float>();
  const auto* apply = call.inputs[2].As<float>();
  return OverElements(call.outputs[0].type.elements(),
                      [=](int64_t start, int64_t size) {
                        if (*apply != 0)
                          std::copy_n(x + start, size, state + start);
                      });
}

// One of the tensors that an op overwrites.
class Overwritten {
 public:
  Overwritten() = default;
  Overwritten(const KernelCall& call, size_t index)
      : values_(FloatsOf(call.outputs[index])),
        site_(rounding::Site::Of(call.attributes, index)),
        key_(rounding::Rounds(call.attributes)
                 ? call.inputs.back().As<rounding::Key>()
                 : nullptr) {}

  UpdateLoops::State From(int64_t start) const {
    if (values_.data() == nullptr) return {};
    return {values_ + start,
            key_ == nullptr ? rounding::Draws() : site_.From(*key_, start)};
  }

 private:
  Floats values_;
  rounding::Site site_;
  const rounding::Key* key_ = nullptr;
};

Work BindRoundInto(const KernelCall& call) {
  const Overwritten state(call, 0);
  auto* x = call.inputs[1].As<float>();
  return OverElements(
      call.outputs[0].type.elements(), [=](int64_t start, int64_t size) {
        UpdateLoops::Get().round_into(state.From(start), x + start, size);
      });
}

// What all optimizers have: the state that they overwrite, then a gradient, a
// rate, a scale and whether to apply it.
class Update {
 public:
  explicit Update(const KernelCall& call)
      : elements_(call.inputs[0].type.elements()),
        decay_(call.attributes.Float("weight_decay")),
        decoupled_(DecouplesDecay(call.op)) {
    const std::span rest = std::span(call.inputs).subspan(call.outputs.size());
    size_t written = call.outputs.size();
    if (call.attributes.Bool("narrow_copy"))
      copy_ = FloatsOf(call.outputs[--written]);
    for (size_t i = 0; i < written; ++i) state_[i] = Overwritten(call, i);
    gradient_ = rest[0].As<float>();
    rate_ = rest[1].As<float>();
    scale_ = rest[2].As<float>();
    apply_ = rest[3].As<float>();
  }

  // Work that calls loop(run) on each piece.
  template <typename Loop>
  Work Over(Loop loop) const {
    return OverElements(elements_, [*this, loop](int64_t start, int64_t size) {
      if (*apply_ == 0) return;
      loop(UpdateLoops::Run{
          .weight = state_[0].From(start),
          .slots = {state_[1].From(start), state_[2].From(start)},
          .copy = copy_.data() == nullptr ? Floats() : copy_ + start,
          .gradient = gradient_ + start,
          .count = size,
          .step = Factors()});
    });
  }

 private:
  UpdateLoops::Step Factors() const {
    return {.rate = *rate_,
            .gradient_scale = *scale_,
            .penalty = decoupled_ ? 0 : static_cast<float>(decay_),
            .weight_kept =
                decoupled_ ? static_cast<float>(1 - (*rate_ * decay_)) : 1};
  }

  int64_t elements_;
  double decay_;
  bool decoupled_;
  std::array<Overwritten, 3> state_;  // The weight, then the slots.
  Floats copy_;                       // Of the weight, or null.
  float* gradient_;
  const float* rate_;
  const float* scale_;
  const float* apply_;
};

// In double, as in PyTorch: 1 - beta keeps few digits in fp32.
float Gain(const KernelCall& call, std::string_view beta) {
  return static_cast<float>(1 - call.attributes.Float(beta));
}

Work BindSgd(const KernelCall& call) {
  return Update(call).Over(UpdateLoops::Get().sgd);
}

Work BindSgdMomentum(const KernelCall& call) {
  const float momentum = FloatAttribute(call, "momentum");
  return Update(call).Over([=](const UpdateLoops::Run& run) {
    UpdateLoops::Get().sgd_momentum(run, momentum);
  });
}

Work BindAdagrad(const KernelCall& call) {
  const float epsilon = FloatAttribute(call, "epsilon");
  return Update(call).Over([=](const UpdateLoops::Run& run) {
    UpdateLoops::Get().adagrad(run, epsilon);
  });
}

Work BindLion(const KernelCall& call) {
  const float sign_gain = Gain(call, "beta1");
  const float m_gain = Gain(call, "beta2");
  return Update(call).Over([=](const UpdateLoops::Run& run) {
    UpdateLoops::Get().lion(run, sign_gain, m_gain);
  });
}

Work BindAdam(const KernelCall& call) {
  const auto* count = call.inputs[call.outputs.size() + 4].As<float>();
  const double beta1 = call.attributes.Float("beta1");
  const double beta2 = call.attributes.Float("beta2");
  const UpdateLoops::AdamFactors fixed{
      .m_gain = Gain(call, "beta1"),
      .beta2 = static_cast<float>(beta2),
      .v_gain = Gain(call, "beta2"),
      .epsilon = FloatAttribute(call, "epsilon")};
  return Update(call).Over([=](UpdateLoops::Run run) {
    UpdateLoops::AdamFactors factors = fixed;
    factors.v_correction =
        static_cast<float>(1 / std::sqrt(1 - std::pow(beta2, *count)));
    run.step.rate =
        static_cast<float>(run.step.rate / (1 - std::pow(beta1, *count)));
    UpdateLoops::Get().adam(run, factors);
  });
}

}  // namespace

void AddUpdateKernels(Binders& binders) {
  binders["adagrad"] = BindAdagrad;
  binders["adam"] = BindAdam;
  binders["adamw"] = BindAdam;
  binders["assign_if"] = BindAssignIf;
  binders["lion"] = BindLion;
  binders["round_into"] = BindRoundInto;
  binders["sgd"] = BindSgd;
  binders["sgd_momentum"] = BindSgdMomentum;
  binders["sum_squares"] = BindSumSquares;
}

}  // namespace shardwright::cpu
