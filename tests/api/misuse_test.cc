// Mistakes that the C++ API must refuse with the user's line.

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/tests/io/testing.h"
#include "tests/api/layouts.h"

namespace shardwright::testing {
namespace {

// A model whose loss is `loss` of y = x w, where y is [samples, 4].
absl::Status PlanLoss(const std::function<Tensor(Tensor)>& loss) {
  const Sketch model({5}, {{5, 4}}, nn::Init::Normal(1),
                     [&](Tensor x, const Sketch::Weights& w, nn::Inputs&) {
                       return loss(Matmul(x, w[0]));
                     });
  // With a micro-batch of one, mixing would show in no shape.
  return Engine::Plan(model, Sgd(0.1, 6)).status();
}

void CheckMixes(const std::function<Tensor(Tensor)>& loss,
                const std::string& op, CallSite site = CallSite::current()) {
  CheckRefused(PlanLoss(loss),
               {ToString(site) + ": " + op, "mixes the samples"});
}

TEST_CASE("a loss that mixes samples is refused at the op that does") {
  CheckMixes([](Tensor y) { return y - Mean(y, 0); }, "sum");
  CheckMixes([](Tensor y) { return y / Sum(y); }, "sum");
  CheckMixes([](Tensor y) { return y - Max(y, 0); }, "max");
  CheckMixes([](Tensor y) { return y - Slice(y, 0, 0, 1); }, "sub");
  CheckMixes([](Tensor y) { return Matmul(y, y, {false, true}); }, "matmul");
  CheckMixes([](Tensor y) { return y - StopGradient(Sum(y, 0)); }, "sum");
  const auto flip = [](Tensor y) { return Transpose(y, {1, 0}); };
  CheckMixes([&](Tensor y) { return flip(Softmax(flip(y))); }, "softmax");
  // Each sample against the next.
  CheckRefused(
      PlanLoss([](Tensor y) {
        const int64_t n = y.dim(0);
        return n == 1
                   ? y
                   : y * Concat({Slice(y, 0, 1, n - 1), Slice(y, 0, 0, 1)}, 0);
      }),
      {"mul", "mixes the samples"});
  CheckRefused(PlanLoss([&](Tensor y) { return Reshape(flip(y), {-1}); }),
               {"not in their order"});
}

TEST_CASE("samples may move between axes, and be stacked and cut apart") {
  Must(PlanLoss([](Tensor y) { return y - Mean(y, 1, true); }));
  Must(PlanLoss([](Tensor y) { return Sum(Transpose(y, {1, 0}), 0); }));
  Must(PlanLoss([](Tensor y) { return Softmax(Reshape(y, {-1, 2})); }));
  Must(PlanLoss([](Tensor y) {
    const int64_t n = y.dim(0);
    const Tensor both = Tanh(Concat({y, -y}, 0));
    return Slice(both, 0, 0, n) * Slice(both, 0, n, n);
  }));
  Must(PlanLoss([](Tensor y) {
    std::vector<Operand> rows;
    rows.reserve(y.dim(0));
    for (int64_t i = 0; i < y.dim(0); ++i)
      rows.emplace_back(Sum(Slice(y, 0, i, 1), 0, true));
    return Concat(rows, 0);
  }));
  // A mix that the loss does not depend on harms nothing.
  Must(PlanLoss([](Tensor y) {
    Mean(y, 0);
    return y;
  }));
}

TEST_CASE("a Tensor that is kept from an earlier trace is an error") {
  Tensor kept;
  bool has_kept = false;
  const absl::Status status = PlanLoss([&](Tensor y) {
    if (!std::exchange(has_kept, true)) kept = y;
    return y + Tanh(kept);
  });
  CheckRefused(status, {LineAbove(2) + "add", "kept from an earlier call"});
  CHECK(!kept.valid());
  CHECK(kept.builder() == nullptr);
  CHECK(kept.shape().empty());
}

TEST_CASE("a mistake in Predict is reported, though Loss has none") {
  class Broken : public nn::Llama {
   public:
    Broken() : Llama(TinyLlama(), kTinyLength) {}
    void Predict(nn::Inputs& inputs) const override {
      inputs.Output("y", inputs.Floats("a", {2}) + inputs.Floats("b", {3}));
    }
  };
  CheckRefused(Engine::Plan(Broken(), {}).status(), {"cannot broadcast"});
}

// Scales by the float attribute "gain".
CustomOp GainOp(const std::string& name) {
  return {.name = name,
          .attributes = {{"gain", 2.0}},
          .gradient = [](const Backward& b) { return std::vector{b.dy}; },
          .kernels = {.cpu = [](const KernelCall&, const ParallelFor&) {
            return absl::OkStatus();
          }}};
}

TEST_CASE("an attribute that is read by a wrong type or name is an error") {
  const auto plan = [](const CustomOp& op) {
    Must(RegisterOp(op));
    return PlanLoss([&](Tensor y) { return Apply(op.name, y); });
  };
  CustomOp op = GainOp("misread_in_gradient");
  op.gradient = [](const Backward& b) {
    return std::vector{b.dy * b.attributes.Float("gian")};
  };
  CheckRefused(plan(op), {LineAbove(2), "no attribute 'gian'"});

  op = GainOp("misread_in_cost");
  op.flops = [](const Signature& s) { return s.attributes.Int("gain"); };
  CheckRefused(plan(op), {LineAbove(1), "is a float, and is read as an int"});

  op = GainOp("misread_in_kernel");
  op.kernels.cpu = [](const KernelCall& call, const ParallelFor&) {
    call.attributes.Ints("gain");
    return absl::OkStatus();
  };
  const std::string line = LineAbove(3);
  Must(RegisterOp(op));
  const Sketch model({5}, {{5, 4}}, nn::Init::Normal(1),
                     [&](Tensor x, const Sketch::Weights& w, nn::Inputs&) {
                       return Apply(op.name, Matmul(x, w[0]));
                     });
  Engine engine = Must(Engine::Compile(model, Sgd(0.1, 1)));
  CheckRefused(engine.Step({{"x", RandomFloats(5)}}).status(),
               {line, "is read as a list of integers"});
}

// Its loss is the squared distance from a teacher's logits.
class Distilled : public nn::Model {
 public:
  explicit Distilled(bool adopts) {
    auto teacher = std::make_unique<nn::Llama>(TinyLlama(), kTinyLength);
    Must(teacher->Freeze("model.*"));
    teacher_ = teacher.get();
    if (adopts) {
      Adopt("teacher[0]", std::move(teacher));
    } else {
      stray_ = std::move(teacher);
    }
  }

  Tensor Loss(nn::Inputs& inputs) const override {
    const Tensor tokens = inputs.Integers("tokens", {kTinyLength});
    const Tensor target = teacher_->Logits(tokens);
    teacher_line = LineAbove(1);
    return SquaredError(student_.Logits(tokens), target);
  }

  mutable std::string teacher_line;

 private:
  nn::Llama& student_ =
      Adopt("", std::make_unique<nn::Llama>(TinyLlama(), kTinyLength));
  nn::Llama* teacher_;
  std::unique_ptr<nn::Llama> stray_;
};

TEST_CASE("a second network must be adopted, and then has weights of its own") {
  const Distilled stray(false);
  const absl::Status status = Engine::Plan(stray, Sgd(0.1, 2)).status();
  CheckRefused(status, {stray.teacher_line, "no part of the model", "Adopt"});

  const Outcome outcome = Train(Distilled(true), Sgd(0.1, 2),
                                {{{"tokens", TinyBatch(2).at("tokens")}}});
  CHECK(outcome.steps[0].loss > 0);
  const Floats zeros(TinyLlama().hidden_size);
  CHECK(outcome.updates.at("teacher[0].model.norm.weight") == zeros);
  CHECK(outcome.updates.at("model.norm.weight") != zeros);
}

}  // namespace
}  // namespace shardwright::testing
