#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/tests/io/testing.h"
#include "tests/api/layouts.h"

namespace shardwright::testing {
namespace {

using Catch::Approx;
using Weights = Sketch::Weights;

// Each sample's loss is (w0 . x - y)^2, with w0 = 0.5 at first. w1 is not used.
Sketch Line() {
  return {{5},
          {{5}, {2}},
          nn::Init::Constant(0.5),
          [](Tensor x, const Weights& w, nn::Inputs& inputs) {
            const Tensor y = Sum(x * w[0], 1);
            inputs.Output("y", y);
            inputs.Output("twice", x * 2.0);
            return SquaredError(y, inputs.Floats("y", {}));
          }};
}

// Sample i is 1 at place i, and its y is i. Its error is then 0.5 - i.
Batch Units() {
  Floats x(25);
  for (size_t i = 0; i < 5; ++i) x[6 * i] = 1;
  return {{"x", x}, {"y", Floats{0, 1, 2, 3, 4}}};
}

void CheckNear(const Floats& actual, const Floats& expected, double margin) {
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i)
    CHECK(actual[i] == Approx(expected[i]).margin(margin));
}

TEST_CASE("a gradient is read whole, unclipped and unscaled, in every layout") {
  const Scratch disk;
  for (const DType compute : {DType::kF32, DType::kF16}) {
    EngineOptions base = Sgd(0.1, 5);
    base.keep_gradients = true;
    base.optimizer.clip_norm = 0.01;
    base.precision.compute = compute;
    base.precision.loss_scale.fixed = 640;
    for (const EngineOptions& options : EveryLayout(base, disk.path())) {
      Engine engine = Must(Engine::Compile(Line(), options));
      Must(engine.Step(Units()));
      Must(engine.Evaluate(Units()));
      CheckNear(Must(engine.ReadGradient("w0")), {0.2, -0.2, -0.6, -1, -1.4},
                1e-6);
      CheckRefused(engine.ReadGradient("w1").status(), {"has no gradient"});
    }
  }
}

TEST_CASE(
    "keeping gradients is planned for, and changes no bit and no checkpoint") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  const Scratch folder;
  EngineOptions plain = Sgd(0.1, 6, {2, 3});
  plain.precision.compute = DType::kBF16;
  EngineOptions keeping = plain;
  keeping.keep_gradients = true;
  const std::vector batches = {TinyBatch(6, 1), TinyBatch(6, 2)};
  CheckSameBits(Train(model, keeping, batches), Train(model, plain, batches));

  Engine keeper = Must(Engine::Compile(model, keeping));
  Engine other = Must(Engine::Compile(model, plain));
  CHECK(keeper.plan().device_bytes >=
        other.plan().device_bytes + (2 * other.plan().parameters));
  Must(keeper.Step(batches[0]));
  Must(SaveCheckpoint(keeper, folder / "saved"));
  Must(LoadCheckpoint(other, folder / "saved"));
  Must(LoadCheckpoint(keeper, folder / "saved"));
  CheckRefused(keeper.ReadGradient("model.norm.weight").status(),
               {"no gradient yet"});
}

TEST_CASE("a written parameter is what the model then computes with") {
  const Scratch disk;
  for (const DType compute : {DType::kF32, DType::kBF16}) {
    EngineOptions base = Sgd(0.1, 5);
    base.precision.compute = compute;
    for (const EngineOptions& options : EveryLayout(base, disk.path())) {
      Engine engine = Must(Engine::Compile(Line(), options));
      const Floats written = {0, 1, 2, 3, 9};
      Must(engine.WriteParameter("w0", written));
      CHECK(Must(engine.ReadParameter("w0")) == written);
      CHECK(Must(engine.ReadParameter("w1")) == Floats{0.5, 0.5});
      CHECK(Must(engine.Step(Units())).loss == Approx(25.0 / 5));
    }
  }
}

TEST_CASE("outputs come back for each sample, in order") {
  const Scratch disk;
  const Floats x = RandomFloats(int64_t{5} * 23);
  Floats twice = x;
  Floats y(23);
  for (size_t i = 0; i < x.size(); ++i) {
    twice[i] *= 2;
    y[i / 5] += x[i] / 2;
  }
  for (const int64_t micro : {1, 2}) {
    for (const EngineOptions& options :
         EveryLayout(Sgd(0.1, 9, {1, 0, micro}), disk.path())) {
      const Evaluation result =
          Must(Must(Engine::Compile(Line(), options))
                   .Evaluate({{"x", x}, {"y", Floats(23)}}));
      CHECK(result.outputs.at("twice") == twice);
      CheckNear(result.outputs.at("y"), y, 1e-6);
    }
  }
}

TEST_CASE("a set rate stands in for the schedule until it is cleared") {
  EngineOptions options = Sgd(1, 5);
  options.schedule.warmup_steps = 10;
  Engine engine = Must(Engine::Compile(Line(), options));
  Must(engine.SetRate(0.5));
  CHECK(Must(engine.Step(Units())).lr == 0.5);
  CheckNear(Must(engine.ReadParameter("w0")), {0.4, 0.6, 0.8, 1, 1.2}, 1e-6);
  Must(engine.SetRate(std::nullopt));
  CHECK(Must(engine.Step(Units())).lr == Approx(0.2));
}

TEST_CASE("a model compiles again and again, with the same names and results") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  const auto names = [&](const EngineOptions& options) {
    std::vector<std::string> all;
    for (const ParameterState& state :
         Must(Engine::Compile(model, options)).DescribeState())
      all.push_back(state.name);
    return all;
  };
  std::vector<std::string> own;
  for (const nn::Parameter* parameter : model.parameters())
    own.push_back(parameter->name());
  const Outcome first = Train(model, Sgd(0.1, 4), {TinyBatch(4)});
  const Scratch disk;
  EngineOptions narrow = Sgd(0.1, 4);
  narrow.precision.compute = DType::kBF16;
  for (const EngineOptions& options : EveryLayout(narrow, disk.path()))
    CHECK(names(options) == own);
  CheckSameBits(Train(model, Sgd(0.1, 4), {TinyBatch(4)}), first);
}

TEST_CASE("a timed step has the same bits, and a span for each launch") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  const Scratch disk;
  for (const EngineOptions& options : EveryLayout(Sgd(0.1, 12), disk.path())) {
    Engine engine = Must(Engine::Compile(model, options));
    Timeline timeline;
    Must(engine.Step(TinyBatch(12), timeline));
    CHECK(ReadWeights(engine, model) ==
          Train(model, options, {TinyBatch(12)}).weights);

    std::map<std::pair<int, StreamId>, double> ends;
    int64_t lookups = 0;
    bool in_order = true;
    for (const Timeline::Span& span : timeline.spans) {
      const Timeline::Op& op = timeline.ops.at(span.op);
      double& end = ends[{span.rank, op.metadata.stream}];
      in_order = in_order && end <= span.begin && span.begin <= span.end;
      end = span.end;
      if (op.name == "embedding" && op.metadata.phase == Phase::kForward)
        ++lookups;
    }
    CHECK(in_order);
    CHECK(ends.at({0, StreamId::kCompute}) > 0);
    CHECK(lookups == 12);  // One for each sample, on whichever rank.
  }
}

TEST_CASE("misuse names the caller's line, and changes nothing") {
  Engine engine = Must(Engine::Compile(Line(), Sgd(1, 5)));
  absl::Status status = engine.WriteParameter("w0", Floats(4));
  CheckRefused(status, {LineAbove(1), "4 elements to 'w0', which has 5"});
  status = engine.WriteParameter("w", Floats(5));
  CheckRefused(status, {LineAbove(1), "no parameter 'w'"});
  status = engine.ReadParameter("w").status();
  CheckRefused(status, {LineAbove(1), "no parameter 'w'"});
  status = engine.ReadGradient("w0").status();
  CheckRefused(status, {LineAbove(1), "set EngineOptions::keep_gradients"});
  status = engine.SetRate(NAN);
  CheckRefused(status, {LineAbove(1), "must be finite"});
  status = engine.Step({}).status();
  CheckRefused(status, {LineAbove(1), "no column 'x'"});
  status = engine.Evaluate({}).status();
  CheckRefused(status, {LineAbove(1), "no column 'x'"});
  status = LoadCheckpoint(engine, "no/such/folder");
  CheckRefused(status, {LineAbove(1), "no/such/folder"});
  status = Engine::Compile(Line(), Sgd(-1, 5)).status();
  CheckRefused(status, {LineAbove(1), "optimizer.lr is -1"});
  status = Pipeline::Default().Remove("autogard");
  CheckRefused(status, {LineAbove(1), "did you mean 'autograd'?"});
  status = Line().Freeze("v*");
  CheckRefused(status, {LineAbove(1), "'v*' matches no parameter"});
  status = FindPass("autogard").status();
  CheckRefused(status, {LineAbove(1), "did you mean 'autograd'?"});
  status = FindPipeline("eagre").status();
  CheckRefused(status, {LineAbove(1), "'eagre'"});
  status = RegisterModelFamily({"mine"});
  CheckRefused(status, {LineAbove(1), "has no build function"});
  CHECK(Must(engine.Step(Units())).lr == 1);
  CheckNear(Must(engine.ReadParameter("w0")), {0.3, 0.7, 1.1, 1.5, 1.9}, 1e-6);
}

}  // namespace
}  // namespace shardwright::testing
