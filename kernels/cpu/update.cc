#include <algorithm>
#include <cmath>
#include <numeric>

#include "shardwright/base/status.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/reduction.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/cpu/simd/row_loops.h"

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

Work BindSgd(const KernelCall& call) {
  auto* w = call.outputs[0].As<float>();
  auto* g = call.inputs[1].As<float>();
  const auto* rate = call.inputs[2].As<float>();
  const auto* scale = call.inputs[3].As<float>();
  const auto* apply = call.inputs[4].As<float>();
  const float weight_decay = FloatAttribute(call, "weight_decay");
  return OverElements(call.inputs[0].type.elements(),
                      [=](int64_t start, int64_t size) {
                        if (*apply == 0) return;
                        ElementLoops::Get().sgd(w + start, g + start, *rate,
                                                *scale, weight_decay, size);
                      });
}

Work BindAdamW(const KernelCall& call) {
  auto* w = call.outputs[0].As<float>();
  auto* m = call.outputs[1].As<float>();
  auto* v = call.outputs[2].As<float>();
  auto* g = call.inputs[3].As<float>();
  const auto* rate = call.inputs[4].As<float>();
  const auto* scale = call.inputs[5].As<float>();
  const auto* apply = call.inputs[6].As<float>();
  const auto* count = call.inputs[7].As<float>();
  const double beta1 = call.attributes.Float("beta1");
  const double beta2 = call.attributes.Float("beta2");
  const float epsilon = FloatAttribute(call, "epsilon");
  const double weight_decay = call.attributes.Float("weight_decay");
  const int64_t elements = call.inputs[0].type.elements();
  return [=](ThreadPool& pool) {
    if (*apply == 0) return absl::OkStatus();
    // In double, as in PyTorch: 1 - beta2 keeps few digits in fp32.
    const ElementLoops::AdamStep step{
        .gradient_scale = *scale,
        .weight_kept = static_cast<float>(1 - (*rate * weight_decay)),
        .m_gain = static_cast<float>(1 - beta1),
        .beta2 = static_cast<float>(beta2),
        .v_gain = static_cast<float>(1 - beta2),
        .v_correction =
            static_cast<float>(1 / std::sqrt(1 - std::pow(beta2, *count))),
        .epsilon = epsilon,
        .step_size = static_cast<float>(*rate / (1 - std::pow(beta1, *count)))};
    return ForEachPiece(pool, elements, kGrain, [&](int64_t at, int64_t size) {
      ElementLoops::Get().adamw(w + at, m + at, v + at, g + at, step, size);
    });
  };
}

}  // namespace

void AddUpdateKernels(Binders& binders) {
  binders["adamw"] = BindAdamW;
  binders["sgd"] = BindSgd;
  binders["sum_squares"] = BindSumSquares;
}

}  // namespace shardwright::cpu
