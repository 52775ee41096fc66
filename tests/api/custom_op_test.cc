#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/tests/io/testing.h"
#include "tests/api/layouts.h"

namespace shardwright::testing {
namespace {

using Weights = Sketch::Weights;

// y = a * b^2, by way of its workspace.
absl::Status TimesSquare(const KernelCall& call, const ParallelFor& parallel) {
  auto* squares = reinterpret_cast<float*>(call.workspace.data());
  parallel(call.outputs[0].type.elements(), [&](int64_t i) {
    squares[i] = call.inputs[1].As<float>()[i] * call.inputs[1].As<float>()[i];
    call.outputs[0].As<float>()[i] = call.inputs[0].As<float>()[i] * squares[i];
  });
  return absl::OkStatus();
}

CustomOp TimesSquareOp(const std::string& name) {
  return {.name = name,
          .arity = 2,
          .infer = [](const Signature& s) -> absl::StatusOr<Types> {
            if (s.inputs[0] != s.inputs[1])
              return Invalid("needs operands alike");
            return Types{s.inputs[0]};
          },
          .gradient =
              [name](const Backward& b) {
                return std::vector{Apply(name, b.dy, {b.inputs[1]}),
                                   2.0 * b.dy * b.inputs[0] * b.inputs[1]};
              },
          .kernels = {.cpu = TimesSquare},
          .workspace = [](const Signature& s,
                          const Target&) { return s.inputs[0].bytes(); }};
}

// With built-in ops alone if `op` is empty.
Sketch Gated(const std::string& op) {
  return {{5},
          {{5, 7}, {5, 7}, {7, 1}},
          nn::Init::Normal(0.5),
          [op](Tensor x, const Weights& w, nn::Inputs&) {
            const Tensor a = Matmul(x, w[0]);
            const Tensor b = Matmul(x, w[1]);
            return Square(
                Matmul(Tanh(op.empty() ? a * b * b : Apply(op, a, {b})), w[2]));
          }};
}

TEST_CASE("a custom op trains as its formula does, in every layout") {
  Must(RegisterOp(TimesSquareOp("times_square")));
  const Scratch disk;
  const std::vector<Batch> batch = {{{"x", RandomFloats(45)}}};
  const Outcome expected = Train(Gated(""), Sgd(0.5, 9), batch);
  for (EngineOptions options : EveryLayout(Sgd(0.5, 9), disk.path())) {
    options.threads = 2;
    CheckClose(Train(Gated("times_square"), options, batch), expected);
    // The kernel still gets fp32. Around it are a dozen roundings of 2^-9.
    options.precision.compute = DType::kBF16;
    CheckClose(Train(Gated("times_square"), options, batch), expected, 0.03);
  }
}

TEST_CASE("a faulty op is refused, with the line") {
  absl::Status status = RegisterOp(TimesSquareOp("matmul"));
  CheckRefused(status, {LineAbove(1), "'matmul' exists already"});
  CheckRefused(RegisterOp(TimesSquareOp("My Op")), {"lower-case"});
  CheckRefused(RegisterOp({.name = "idle"}), {"has no kernel"});

  const auto train = [](const CustomOp& op) -> absl::Status {
    Must(RegisterOp(op));
    CheckRefused(RegisterOp(op), {"exists already"});
    SW_ASSIGN_OR_RETURN(Engine engine,
                        Engine::Compile(Gated(op.name), Sgd(1, 2, {2, 3})));
    return engine.Step({{"x", RandomFloats(10)}}).status();
  };
  CustomOp op = TimesSquareOp("no_gradient");
  op.gradient = nullptr;
  CheckRefused(train(op),
               {"custom_op_test.cc:", "no_gradient", "has no gradient"});
  op = TimesSquareOp("three_gradients");
  op.gradient = [](const Backward& b) { return std::vector(3, b.dy); };
  CheckRefused(train(op), {"more gradients than it has operands"});
  op = TimesSquareOp("gpu_only");
  op.kernels = {
      .cuda = [](const KernelCall&, CUstream_st*) { return absl::OkStatus(); }};
  CheckRefused(train(op), {"gpu_only", "no CPU kernel"});
  op = TimesSquareOp("failing");
  op.kernels.cpu = [](const KernelCall&, const ParallelFor&) {
    return Invalid("out of range");
  };
  CheckRefused(train(op), {"failing: out of range"});
}

}  // namespace
}  // namespace shardwright::testing
