#ifndef SHARDWRIGHT_TESTS_CUDA_MIXTURE_H_
#define SHARDWRIGHT_TESTS_CUDA_MIXTURE_H_

#include <cstdint>

#include "shardwright/ir/functions.h"
#include "shardwright/nn/experts.h"
#include "shardwright/nn/layers.h"
#include "shardwright/tests/engine/models.h"

namespace shardwright::cuda {

// Five experts between two linear layers. It has no residual, so every gradient
// of the first layer comes through the experts or their router. That layer has
// no bias, which a GPU may round otherwise and so send a token to other
// experts.
class Mixture : public nn::Model {
 public:
  static constexpr int64_t kSamples = 4;

  Mixture(int64_t length, int64_t width, bool stacked)
      : sample_{length, width},
        in_(this, "in", width, width, {.bias = false}),
        experts_(
            this, "moe", width, width + 8,
            {.experts = 5, .init = nn::Init::Normal(0.3), .stacked = stacked}),
        out_(this, "out", width, 8) {}

  Tensor Loss(nn::Inputs& inputs) const override {
    return Sum(Square(out_(experts_(in_(inputs.Floats("x", sample_))))), -1);
  }

  static EngineOptions Options(DeviceKind device, DType compute,
                               testing::Layout layout = {}) {
    EngineOptions options = testing::Sgd(0.5, kSamples, layout);
    options.device = device;
    if (device == DeviceKind::kCuda) options.threads.reset();
    options.precision.compute = compute;
    if (compute == DType::kF16) options.precision.loss_scale.fixed = 1024;
    return options;
  }

  // There is one step, since after it rounding could send a token to other
  // experts in one run than in the next.
  testing::Outcome Step(const EngineOptions& options) const {
    const Batch batch = {
        {"x", testing::RandomFloats(kSamples * Elements(sample_))}};
    return testing::Train(*this, options, {batch});
  }

 private:
  Shape sample_;
  nn::Linear in_;
  nn::MixtureOfExperts experts_;
  nn::Linear out_;
};

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_TESTS_CUDA_MIXTURE_H_
