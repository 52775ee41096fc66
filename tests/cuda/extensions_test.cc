// What a program adds through the public API, on the CUDA device.

#include <cuda_runtime_api.h>

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "shardwright/engine/custom_op.h"
#include "shardwright/engine/engine.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"
#include "shardwright/nn/custom_optimizer.h"
#include "shardwright/tests/cuda/gpus.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::cuda {
namespace {

absl::Status Copy(const KernelCall& call, CUstream_st* stream) {
  const cudaError_t error =
      cudaMemcpyAsync(call.outputs[0].data, call.inputs[0].data,
                      call.inputs[0].type.bytes(), cudaMemcpyDefault, stream);
  return error == cudaSuccess ? absl::OkStatus()
                              : absl::InternalError("no copy");
}

// The mean of w x, through an op that turns the gradient round.
class Reversed : public nn::Model {
 public:
  Tensor Loss(nn::Inputs& inputs) const override {
    const Tensor x = inputs.Floats("x", {2});
    const Tensor y = Apply("reverse_gradient", x * weight_.In(x), {});
    inputs.Output("y", y);
    return y;
  }

 private:
  nn::Parameter weight_{this, "weight", {2}, nn::Init::Constant(1)};
};

TEST_CASE("a custom op and optimizer train, and a step is timed",
          "[training]") {
  RequireGpus();
  Must(RegisterOp(
      {.name = "reverse_gradient",
       .gradient = [](const Backward& b) { return std::vector{-b.dy}; },
       .kernels = {.cuda = Copy}}));
  EngineOptions options{.batch = {4, 1},
                        .precision = {DType::kF32},
                        .device = DeviceKind::kCuda,
                        .ranks = 2,
                        .sharding = {3},
                        .keep_gradients = true};
  options.optimizer = {.lr = 0.5, .clip_norm = 0};
  options.optimizer.custom =
      std::make_shared<nn::CustomOptimizer>(nn::CustomOptimizer{
          .name = "summing",
          .slots = {"sum"},
          .rule = [](const nn::OptimizerOptions&, nn::ParameterUpdate& p) {
            p.slots[0] = p.slots[0] + p.gradient;
            p.weight = p.weight - (p.rate * p.slots[0]);
          }});
  Engine engine = Must(Engine::Compile(Reversed(), options));
  const Batch batch = {{"x", std::vector<float>{1, 2, 1, 2, 3, 6, 3, 6}}};

  // The later steps replay graphs, and the last is timed.
  for (int step = 0; step < 3; ++step) Must(engine.Step(batch));
  Timeline timeline;
  Must(engine.Step(batch, timeline));
  CHECK(Must(engine.ReadGradient("weight")) == std::vector<float>{-1, -2});
  // 1 - 0.5 (1 + 2 + 3 + 4) gradient
  CHECK(Must(engine.ReadParameter("weight")) == std::vector<float>{6, 11});
  CHECK(Must(engine.Evaluate(batch)).outputs.at("y") ==
        std::vector<float>{6, 22, 6, 22, 18, 66, 18, 66});

  std::multiset<int> ranks;
  for (const Timeline::Span& span : timeline.spans) {
    CHECK((0 <= span.begin && span.begin <= span.end));
    if (timeline.ops[span.op].name == "reverse_gradient")
      ranks.insert(span.rank);
  }
  CHECK(ranks == std::multiset{0, 0, 1, 1});
}

}  // namespace
}  // namespace shardwright::cuda
