// The search, the baselines and the open pipeline, through the engine.

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/base/integer.h"
#include "shardwright/ir/functions.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/passes/rewriter.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

nn::Llama EightLayers() {
  return {{.vocab_size = 256,
           .hidden_size = 256,
           .intermediate_size = 704,
           .num_hidden_layers = 8,
           .num_attention_heads = 4,
           .num_key_value_heads = 4,
           .head_dim = 64},
          128};
}

// Everything `auto` but offloading, on a described machine, with 8 micro-steps.
EngineOptions Automatic(double link_rate = 200e6, int ranks = 2) {
  return {.batch = {int64_t{8} * ranks, 1},
          .ranks = ranks,
          .offload = EngineOptions::Offload::None(),
          .machine = GenericCpuProfile(ranks, int64_t{64} << 30),
          .throttle = {link_rate}};
}

EngineOptions With(EngineOptions options, const char* pipeline,
                   std::optional<int> stage = {}) {
  options.compile.pipeline = pipeline;
  options.sharding.stage = stage;
  return options;
}

std::vector<int64_t> Budgets(const nn::Model& model,
                             const EngineOptions& options, int count) {
  const PlanSummary ample = Must(Engine::Plan(model, options));
  std::vector<int64_t> budgets;
  for (int i = 0; i <= count; ++i) {
    budgets.push_back(
        ample.min_device_bytes +
        ((ample.device_bytes - ample.min_device_bytes) * i / count));
  }
  return budgets;
}

TEST_CASE("an automatic micro-batch is the fastest for typical steps") {
  const auto micro_batch = [](std::vector<int64_t> typical, double link_rate) {
    EngineOptions options = With(Automatic(link_rate), "eager", 3);
    options.batch = {.global = 32, .typical = std::move(typical)};
    return Must(Engine::Plan(EightLayers(), options))
        .options.batch.micro.value_or(0);
  };
  // Every micro-step gathers, so over a slow link one is best however empty.
  CHECK(micro_batch({26, 28}, 2e6) == 16);
  CHECK(micro_batch({}, 1e12) > 2);
  CHECK(micro_batch({8, 7}, 1e12) <= 2);
}

TEST_CASE(
    "P2, P3: every budget from the least is met, and more is never slower") {
  const nn::Llama model = EightLayers();
  for (const double rate : {200e6, 5e9}) {
    EngineOptions options = Automatic(rate);
    if (rate > 1e9) options.batch.micro.reset();
    const std::vector<int64_t> budgets = Budgets(model, options, 6);
    std::vector<double> seconds;
    for (const int64_t budget : budgets) {
      CAPTURE(rate, budget);
      options.memory.device = budget;
      const PlanSummary plan = Must(Engine::Plan(model, options));
      CHECK(plan.device_bytes <= budget);
      CHECK(plan.min_device_bytes == budgets.front());
      seconds.push_back(plan.step_seconds);
    }
    CHECK(std::ranges::is_sorted(seconds, std::greater()));
    CHECK(seconds.back() < 0.8 * seconds.front());

    options.memory.device = budgets.front() - 1;
    const absl::Status refusal = Engine::Compile(model, options).status();
    CHECK(absl::IsResourceExhausted(refusal));
    CHECK(absl::StrContains(refusal.message(),
                            absl::StrCat("memory.device=", budgets.front())));
  }
}

TEST_CASE("the least budget may be that of one large micro-batch") {
  const nn::Llama model = EightLayers();
  EngineOptions options = With(Automatic(), "default", 1);
  options.batch = {4, 1};
  const int64_t accumulating =
      Must(Engine::Plan(model, options)).min_device_bytes;
  options.batch.micro = 2;
  options.memory.device = Must(Engine::Plan(model, options)).min_device_bytes;
  REQUIRE(*options.memory.device < accumulating);

  options.batch.micro.reset();
  const PlanSummary plan = Must(Engine::Plan(model, options));
  CHECK(plan.min_device_bytes == *options.memory.device);
  CHECK(plan.micro_steps == 1);
}

TEST_CASE("a refusal names the changes that would fit, and no others") {
  const nn::Llama model = EightLayers();
  EngineOptions options = Automatic();
  options.memory.device =
      Must(Engine::Plan(model, options)).min_device_bytes * 11 / 10;
  options.sharding.stage = 1;
  options.recompute = EngineOptions::Recompute::kFull;
  const std::string message(Engine::Plan(model, options).status().message());
  INFO(message);
  CHECK(
      absl::StrContains(message, "It fits with sharding.stage=auto, or with "));
  CHECK_FALSE(absl::StrContains(message, "recompute"));
}

TEST_CASE(
    "recomputation goes only as far as the budget needs, cheap ops first") {
  const nn::Llama model = EightLayers();
  EngineOptions options = Automatic(1e9, 1);
  std::string seen;  // For each budget, the dearest mode in use.
  for (const int64_t budget : Budgets(model, options, 8)) {
    options.memory.device = budget;
    std::map<std::string, int> modes;
    for (const PlanSummary::Block& block :
         Must(Engine::Plan(model, options)).blocks) {
      if (block.name.starts_with("model.layers")) ++modes[block.recompute];
    }
    CHECK((modes["full"] == 0 || modes["none"] == 0));
    seen += modes["full"] > 0 ? 'f' : (modes["cheap"] > 0 ? 'c' : 'n');
  }
  seen.erase(std::ranges::unique(seen).begin(), seen.end());
  CHECK(seen == "fcn");
}

TEST_CASE(
    "with ample memory each weight is gathered once and each gradient reduced "
    "once") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  for (const int64_t micro_steps : {1, 2, 3, 7}) {
    EngineOptions options = Sgd(1, 2 * micro_steps, {2});
    options.sharding.stage.reset();
    // As for a large model, bytes count and launches do not. Otherwise one so
    // small would be replicated.
    options.optimizer.type = nn::OptimizerType::kAdamW;
    options.machine = GenericCpuProfile(2, int64_t{1} << 30);
    options.machine->launch_seconds = options.machine->inside_node.latency =
        1e-12;
    Engine engine = Must(Engine::Compile(model, options));
    int64_t padded = 0;
    for (const nn::Parameter* parameter : model.parameters()) {
      padded += 4 * RoundUp(Elements(parameter->shape()), 2);
    }
    const StepResult step = Must(engine.Step(TinyBatch(2 * micro_steps)));
    CHECK(step.gathered_bytes == padded);
    CHECK(step.reduced_bytes == padded + 8);  // With the loss and the norm.
    CHECK(engine.plan().gathered_bytes == step.gathered_bytes);
    CHECK(engine.plan().reduced_bytes == step.reduced_bytes);
  }
}

TEST_CASE("the baselines move the model as often as DeepSpeed does") {
  const nn::Llama model = EightLayers();
  const auto transfers = [&](const EngineOptions& options) {
    const PlanSummary plan = Must(Engine::Plan(model, options));
    return static_cast<double>(plan.gathered_bytes + plan.reduced_bytes) /
           static_cast<double>(4 * plan.parameters);
  };
  const auto about = [](double count) {
    return Catch::Approx(count).epsilon(0.02);
  };
  CHECK(transfers(With(Automatic(), "eager", 1)) == about(2));
  CHECK(transfers(With(Automatic(), "eager", 2)) == about(8 + 1));
  CHECK(transfers(With(Automatic(), "deepcompile")) == about(8 + 1));
  // Weights within the reuse distance stay for the backward pass, if they fit.
  EngineOptions eager = With(Automatic(), "eager", 3);
  CHECK(transfers(eager) == about(2 * 8));
  eager.memory.device = Must(Engine::Plan(model, eager)).min_device_bytes;
  CHECK(transfers(eager) == about(3 * 8));

  CheckRefused(
      Engine::Plan(model, With(Automatic(), "deepcompile", 2)).status(),
      {"is stage 3"});
  eager.sharding.reduce_bucket = 0;
  CheckRefused(Engine::Plan(model, eager).status(),
               {"sharding.reduce_bucket is set"});
}

TEST_CASE("no baseline simulates faster in the same budget") {
  const nn::Llama model = EightLayers();
  EngineOptions options = Automatic();
  int compared = 0;
  for (const int64_t budget : Budgets(model, options, 5)) {
    options.memory.device = budget;
    const double ours = Must(Engine::Plan(model, options)).step_seconds;
    for (const char* baseline : {"eager", "deepcompile"}) {
      CAPTURE(budget, baseline);
      const absl::StatusOr<PlanSummary> theirs =
          Engine::Plan(model, With(options, baseline));
      if (absl::IsResourceExhausted(theirs.status())) continue;
      CHECK(ours <= Must(theirs).step_seconds);
      ++compared;
    }
  }
  CHECK(compared >= 10);
}

TEST_CASE("auto is no slower than any stage, replicas included") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  for (const double rate : {5e6, 5e9}) {
    EngineOptions options = Automatic(rate, 4);
    options.offload = {};
    for (const int64_t budget : Budgets(model, options, 2)) {
      options.memory.device = budget;
      const double ours = Must(Engine::Plan(model, options)).step_seconds;
      for (const int stage : {0, 1, 3}) {
        CAPTURE(rate, budget, stage);
        const auto theirs = Engine::Plan(model, With(options, "eager", stage));
        if (theirs.ok()) CHECK(ours <= theirs->step_seconds);
      }
    }
  }
}

TEST_CASE("a stage that breaks its invariant is named") {
  Pipeline pipeline = Pipeline::Default();
  Must(pipeline.Remove("fetch_weights"));
  Must(pipeline.InsertAfter(
      "overlap_copies",
      {"strand_weights", [](Graph& graph, const PassContext&) {
         Rewriter rewriter(graph);
         for (Node node : graph.nodes()) {
           if (node.Is("state"))
             node.attributes.Set("tier", std::string("host"));
           rewriter.Copy(node);
         }
         return rewriter.Finish();
       }}));
  const absl::Status status =
      Engine::Compile(nn::Llama(TinyLlama(), kTinyLength), Sgd(0.1, 2),
                      pipeline)
          .status();
  CHECK(absl::StrContains(status.message(), "after the stage 'offload'"));
  CHECK(absl::StrContains(status.message(), "no pass has fetched"));
}

TEST_CASE("the parts of a plan's memory add up") {
  EngineOptions options = With(Automatic(), "default", 1);
  options.precision.compute = DType::kBF16;
  const PlanSummary plan = Must(Engine::Plan(EightLayers(), options));
  const PlanSummary::Memory& m = plan.memory;
  CHECK(m.masters == 2 * plan.parameters);
  CHECK(m.optimizer == 4 * plan.parameters);
  CHECK(m.working_copies == plan.parameters);
  CHECK(m.gathered_weights == 2 * plan.parameters);
  CHECK(m.gradients / 1000 == 4 * plan.parameters / 1000);
  CHECK(m.activations > 0);
  CHECK((m.gaps >= 0 && m.gaps < plan.device_bytes / 20));
}

TEST_CASE("a user's pass runs, is timed, and is named if it breaks the graph") {
  // Doubles the loss, ahead of autograd.
  const Pass doubling{"double_loss", [](Graph& graph, const PassContext&) {
                        Rewriter rewriter(graph);
                        for (const Node& node : graph.nodes()) {
                          std::vector<Tensor> inputs = rewriter.InputsOf(node);
                          if (node.Is("report")) inputs[0] = inputs[0] * 2.0;
                          rewriter.Copy(node, inputs);
                        }
                        return rewriter.Finish();
                      }};
  const nn::Llama model(TinyLlama(), kTinyLength);
  const EngineOptions options = Sgd(0, 4, {2, 3});
  Pipeline pipeline = Pipeline::Default();
  Must(pipeline.InsertBefore("autograd", doubling));
  Engine engine = Must(Engine::Compile(model, options, pipeline));
  CHECK(Must(engine.Step(TinyBatch(4))).grad_norm ==
        2 * Train(model, options, {TinyBatch(4)}).steps[0].grad_norm);
  const std::vector<Pass> passes = pipeline.passes();
  const auto place = std::ranges::find(passes, "double_loss", &Pass::name);
  const auto [name, seconds] =
      engine.plan().pass_seconds.at(place - passes.begin());
  CHECK(name == "double_loss");
  CHECK(seconds > 0);

  Must(pipeline.InsertAfter(
      "shard_weights", {"careless", [](Graph& graph, const PassContext&) {
                          graph.Append(
                              {.op = FindOp("exp"), .inputs = {1 << 30}}, {{}});
                          return false;
                        }}));
  CHECK(engine.SetPipeline(pipeline).message().starts_with(
      "pass 'careless' broke the graph"));
  CHECK(Must(engine.Step(TinyBatch(4))).step == 2);
}

TEST_CASE("swapping pipelines between steps loses no state") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  EngineOptions options = Sgd(0.01, 6, {2, 3});
  options.optimizer.type = nn::OptimizerType::kAdamW;
  options.schedule.warmup_steps = 4;
  options.precision.compute = DType::kBF16;
  Pipeline without_copies = Pipeline::Default();
  Must(without_copies.Remove("keep_working_copies"));

  Engine engine = Must(Engine::Compile(model, options));
  std::vector<Batch> batches;
  for (const Pipeline& next :
       {Must(FindPipeline("eager")), without_copies,
        Must(FindPipeline("deepcompile")), Pipeline::Default()}) {
    batches.push_back(TinyBatch(6, batches.size()));
    Must(engine.Step(batches.back()));
    Must(engine.SetPipeline(next));
    CHECK(engine.plan().pass_seconds.size() > next.passes().size());
    CHECK((engine.plan().memory.working_copies == 0) ==
          (next.passes().size() == without_copies.passes().size()));
  }
  CHECK(ReadWeights(engine, model) == Train(model, options, batches).weights);
}

TEST_CASE("a throttled step takes at least its bytes over the rate") {
  EngineOptions options = Sgd(1, 4, {2, 3});
  options.throttle.link = 1e6;
  Engine engine =
      Must(Engine::Compile(nn::Llama(TinyLlama(), kTinyLength), options));
  const auto start = std::chrono::steady_clock::now();
  const StepResult step = Must(engine.Step(TinyBatch(4)));
  CHECK(std::chrono::steady_clock::now() - start >=
        std::chrono::microseconds(step.gathered_bytes + step.reduced_bytes));
}

}  // namespace

}  // namespace shardwright::testing
