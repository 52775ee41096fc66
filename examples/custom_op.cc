// Adds an op with its gradient and kernels: snake(x, a) = x + sin(a x)^2 / a,
// an activation for periodic functions.
//
//   ./bazelw run //examples:custom_op

#include <cmath>
#include <cstdint>
#include <iostream>
#include <vector>

#include "shardwright/shardwright.h"

namespace {

namespace sw = shardwright;

// A kernel that maps each element x to f(x, a).
sw::CustomKernels Mapping(float (*f)(float x, float a)) {
  return {
      .cpu = [f](const sw::KernelCall& call, const sw::ParallelFor& parallel) {
        const auto a = static_cast<float>(call.attributes.Float("a"));
        const float* x = call.inputs[0].As<float>();
        auto* y = call.outputs[0].As<float>();
        const int64_t width = call.inputs[0].type.dim(-1);
        parallel(call.inputs[0].type.elements() / width, [=](int64_t row) {
          for (int64_t i = row * width; i < (row + 1) * width; ++i)
            y[i] = f(x[i], a);
        });
        return absl::OkStatus();
      }};
}

float SnakeOf(float x, float a) {
  return x + (std::sin(a * x) * std::sin(a * x) / a);
}
float SlopeOf(float x, float a) { return 1 + std::sin(2 * a * x); }

absl::Status RegisterSnake() {
  const auto gradient = [](const sw::Backward& b) {
    return std::vector{b.dy *
                       Apply("snake_slope", b.inputs[0], {}, b.attributes)};
  };
  SW_RETURN_IF_ERROR(sw::RegisterOp({.name = "snake",
                                     .attributes = {{"a", 1.0}},
                                     .gradient = gradient,
                                     .kernels = Mapping(SnakeOf)}));
  return sw::RegisterOp({.name = "snake_slope",
                         .attributes = {{"a", 1.0}},
                         .kernels = Mapping(SlopeOf)});
}

// With an Operand, an error names the caller's line.
sw::Tensor Snake(sw::Operand x, double a) {
  return Apply("snake", x, {}, {{"a", a}});
}

class Fit : public sw::nn::Model {
 public:
  sw::Tensor Loss(sw::nn::Inputs& inputs) const override {
    const sw::Tensor y = out_(Snake(in_(inputs.Floats("x", {1})), 2));
    return SquaredError(y, inputs.Floats("y", {1}));
  }

 private:
  sw::nn::Linear in_{this, "in", 1, 32};
  sw::nn::Linear out_{this, "out", 32, 1};
};

absl::Status Run() {
  SW_RETURN_IF_ERROR(RegisterSnake());
  std::vector<float> x;
  std::vector<float> y;
  for (int i = -32; i < 32; ++i) {
    x.push_back(static_cast<float>(i) / 10);
    y.push_back(std::sin(3 * x.back()));
  }
  const sw::Batch batch = {{"x", x}, {"y", y}};

  sw::EngineOptions options;
  options.batch.global = std::ssize(x);
  options.steps = 500;
  options.optimizer.lr = 2e-2;
  options.schedule.type = sw::nn::ScheduleType::kCosine;
  options.device = sw::DeviceKind::kCpu;  // A GPU would need `kernels.cuda`.
  SW_ASSIGN_OR_RETURN(sw::Engine engine, sw::Engine::Compile(Fit(), options));
  for (int64_t step = 0; step < options.steps; ++step)
    SW_RETURN_IF_ERROR(engine.Step(batch).status());
  SW_ASSIGN_OR_RETURN(const sw::Evaluation fit, engine.Evaluate(batch));
  std::cout << "Squared error: " << fit.loss << '\n';
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << "error: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
