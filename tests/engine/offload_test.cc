// Offloading through the engine: the bits, the traffic and the planner's
// choices.

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/ir/functions.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/planner/constraints.h"
#include "shardwright/planner/gpu_profiles.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

using enum Tier;
using Offload = EngineOptions::Offload;

// Its table is updated in several pieces, on any of the ranks below.
nn::Llama Small() {
  nn::LlamaConfig config = TinyLlama();
  config.vocab_size = 1013;
  return {config, kTinyLength};
}

EngineOptions AdamW(Layout layout, DType compute, const Scratch& disk) {
  EngineOptions options = Sgd(0.01, int64_t{4} * layout.ranks, layout);
  options.optimizer.type = nn::OptimizerType::kAdamW;
  options.optimizer.clip_norm = 0.5;
  options.optimizer.weight_decay = 0.1;
  options.precision.compute = compute;
  options.memory.disk.path = disk.path();
  options.offload = Offload::None();
  return options;
}

// Four micro-steps, two, and four again.
std::vector<Batch> Batches(const EngineOptions& options) {
  const int64_t samples = options.batch.global;
  return {TinyBatch(samples, 1), TinyBatch(samples / 2, 2),
          TinyBatch(samples, 3)};
}

std::vector<Offload> EveryOffload() {
  std::vector<Offload> all;
  for (const Tier optimizer : kTiers) {
    for (const Tier parameters : kTiers) {
      for (const Tier activations : {kDevice, kHost}) {
        all.push_back({optimizer, parameters, activations, kDevice, optimizer});
        if (optimizer == kDevice) continue;
        all.push_back({optimizer, parameters, activations, kHost, optimizer});
      }
    }
  }
  return all;
}

std::string Describe(const Offload& offload) {
  std::string text;
  for (const auto& tier : {offload.optimizer, offload.parameters,
                           offload.activations, offload.update}) {
    absl::StrAppend(&text, tier ? Name(*tier) : "auto", " ");
  }
  return text;
}

TEST_CASE("every combination of offloads leaves every bit alone") {
  const nn::Llama model = Small();
  const Scratch disk;
  const DType compute = GENERATE(DType::kF32, DType::kBF16);
  const Layout layout = GENERATE(Layout{1, 0}, Layout{2, 0}, Layout{3, 1},
                                 Layout{2, 2}, Layout{3, 3});
  EngineOptions options = AdamW(layout, compute, disk);
  options.recompute = layout.stage % 2 == 0 ? EngineOptions::Recompute::kNone
                                            : EngineOptions::Recompute::kFull;
  const Outcome plain = Train(model, options, Batches(options));
  std::map<bool, int64_t> without_activations;
  for (const Offload& offload : EveryOffload()) {
    CAPTURE(compute, layout.ranks, layout.stage, Describe(offload));
    options.offload = offload;
    const Outcome outcome = Train(model, options, Batches(options));
    CheckSameBits(outcome, plain);

    const PlanSummary& plan = outcome.plan;
    CHECK(outcome.steps[0].moved == plan.moved);
    const auto in = [&](Tier tier) -> const PlanSummary::Memory& {
      if (tier == kDevice) return plan.memory;
      return tier == kHost ? plan.host_memory : plan.disk_memory;
    };
    for (const Tier tier : kTiers) {
      CHECK((in(tier).optimizer > 0) == (tier == offload.optimizer));
      CHECK(((compute == DType::kF32 ? in(tier).masters
                                     : in(tier).working_copies) > 0) ==
            (tier == offload.parameters));
    }
    CHECK(in(*offload.optimizer).gradients > 0);
    // The same case with its activations on the device has come before.
    int64_t& downloaded = without_activations[offload.update == kHost];
    if (offload.activations == kHost) {
      CHECK(plan.moved.downloaded_bytes > downloaded);
    }
    downloaded = plan.moved.downloaded_bytes;
  }
  CHECK(disk.List().empty());
}

TEST_CASE("blocking copies, the baselines and evaluation keep the bits too") {
  const nn::Llama model = Small();
  const Scratch disk;
  const DType compute = GENERATE(DType::kF32, DType::kBF16);
  const int ranks = GENERATE(1, 2);
  const EngineOptions plain = AdamW({ranks, 3}, compute, disk);
  Engine reference = Must(Engine::Compile(model, plain));
  for (const Batch& batch : Batches(plain)) Must(reference.Step(batch));

  const auto check = [&](const char* pipeline, const Offload& offload,
                         const std::vector<std::string>& disable = {}) {
    CAPTURE(compute, ranks, pipeline, Describe(offload), disable);
    EngineOptions options = plain;
    options.compile = {
        .pipeline = pipeline, .disable = disable, .poison = true};
    options.offload = offload;
    options.recompute = EngineOptions::Recompute::kNone;
    // DeepCompile moves only the state that does not fit.
    options.memory.device = Must(Engine::Plan(model, options)).min_device_bytes;
    Engine engine = Must(Engine::Compile(model, options));
    for (const Batch& batch : Batches(plain)) {
      CHECK(Must(engine.Step(batch)).moved != TierTraffic());
    }
    CHECK(ReadWeights(engine, model) == ReadWeights(reference, model));
    CHECK(Must(engine.Evaluate(TinyBatch(11, 7))).loss ==
          Must(reference.Evaluate(TinyBatch(11, 7))).loss);
  };
  check("default", {kHost, kHost, kHost, kDevice, kHost}, {"overlap_copies"});
  check("default", {kHost, kDisk, kHost, kHost}, {"keep_working_copies"});
  check("default", {kDevice, kDevice, kDevice, {}, kDisk});
  check("default", {kDisk, kDevice, kDevice, kHost, kDevice});
  check("eager", {kHost, kHost, kHost});
  check("eager", {kDisk, kDisk, kDevice});
  check("deepcompile", {kDevice, kHost, kDevice});
  check("deepcompile", {kDevice, kDevice, kHost});
}

TEST_CASE("P5: no offload drops a micro-batch's gradient") {
  const Sketch model(
      {1}, {{1}}, nn::Init::Constant(0),
      [](Tensor x, const Sketch::Weights& w, nn::Inputs&) { return x * w[0]; });
  const Scratch disk;
  for (const Layout layout : {Layout{1, 0}, {2, 1}, {2, 3}}) {
    for (const Offload& offload : EveryOffload()) {
      CAPTURE(layout.ranks, layout.stage, Describe(offload));
      EngineOptions options = Sgd(1, 4, layout);
      options.offload = offload;
      options.memory.disk.path = disk.path();
      const Outcome outcome = Train(
          model, options, std::vector<Batch>(3, {{"x", Floats{1, 2, 3, 4}}}));
      for (const StepResult& step : outcome.steps) CHECK(step.grad_norm == 2.5);
      CHECK(outcome.weights.at("w0") == Floats{-7.5});
    }
  }
}

TEST_CASE("a skipped step leaves offloaded state as it was") {
  const Sketch model({3000}, {{3000}}, nn::Init::Normal(1),
                     [](Tensor x, const Sketch::Weights& w, nn::Inputs&) {
                       return Tanh(x * w[0]);
                     });
  const Scratch disk;
  const Batch good = {{"x", RandomFloats(12000)}};
  Floats bad = RandomFloats(12000);
  bad[7000] = NAN;
  EngineOptions options = AdamW({}, DType::kBF16, disk);
  const WeightMap expected = Train(model, options, {good, good}).weights;
  for (const Tier site : {kDevice, kHost}) {
    options.offload = {kDisk, kHost, kHost, site};
    const Outcome outcome = Train(model, options, {good, {{"x", bad}}, good});
    CHECK(outcome.steps[1].skipped);
    CHECK(outcome.weights == expected);
  }
}

TEST_CASE("offloaded state carries over to another pipeline") {
  const nn::Llama model = Small();
  const Scratch disk;
  EngineOptions options = AdamW({2, 3}, DType::kBF16, disk);
  const Outcome plain = Train(model, options, Batches(options));
  options.offload = {kDisk, kHost, kHost};
  Engine engine = Must(Engine::Compile(model, options));
  for (const Batch& batch : Batches(options)) {
    const bool odd = Must(engine.Step(batch)).step % 2 == 1;
    Must(engine.SetPipeline(odd ? Must(FindPipeline("eager"))
                                : Pipeline::Default()));
  }
  CHECK(ReadWeights(engine, model) == plain.weights);
}

// The rest only plans, for a described machine.

nn::Llama EightLayers(int64_t length = 128) {
  return {{.vocab_size = 256,
           .hidden_size = 256,
           .intermediate_size = 704,
           .num_hidden_layers = 8,
           .num_attention_heads = 4,
           .num_key_value_heads = 4,
           .head_dim = 64},
          length};
}

EngineOptions Described(int ranks, int64_t micro_steps, Offload offload = {}) {
  return {.batch = {micro_steps * ranks, 1},
          .ranks = ranks,
          .offload = offload,
          .machine = GenericCpuProfile(ranks, int64_t{64} << 30)};
}

TEST_CASE("state goes each way once a step, and an unchanged weight never") {
  const nn::Llama model = EightLayers();
  for (const int64_t steps : {1, 3, 8}) {
    CAPTURE(steps);
    EngineOptions options =
        Described(1, steps, {kHost, kDevice, kDevice, kDevice});
    options.precision.compute = DType::kBF16;
    PlanSummary plan = Must(Engine::Plan(model, options));
    const int64_t size = 4 * plan.parameters;
    // A master and two moments. The gradients fit, so they stay.
    CHECK(plan.moved == TierTraffic{3 * size, 3 * size});

    options.offload.gradients = kHost;
    plan = Must(Engine::Plan(model, options));
    CHECK(plan.moved.uploaded_bytes == (3 + steps) * size);
    CHECK(plan.moved.downloaded_bytes == (3 + steps) * size);

    options.offload.update = kHost;
    plan = Must(Engine::Plan(model, options));
    CHECK(plan.moved.uploaded_bytes == ((steps - 1) * size) + (size / 2));
    CHECK(plan.moved.downloaded_bytes == (steps * size) + 16);  // 4 scalars.

    options.offload = {kDevice, kDisk, kDevice};
    options.memory.disk.path = "/of/the/described/machine";
    plan = Must(Engine::Plan(model, options));
    CHECK(plan.moved.written_bytes == size / 2);
    CHECK(plan.moved.read_bytes > steps * size * 9 / 10);
    CHECK(plan.moved.read_bytes <= steps * size);
  }

  const Sketch half_used(
      {8}, {{8}, {1000}}, nn::Init::Normal(1),
      [](Tensor x, const Sketch::Weights& w, nn::Inputs&) { return x * w[0]; });
  CHECK(
      Must(Engine::Plan(half_used, Described(1, 2, {kDevice, kHost, kDevice})))
          .moved.downloaded_bytes == 32);
}

TEST_CASE("the update runs where it is faster") {
  const nn::Llama model = EightLayers();
  EngineOptions options = {.offload = {kHost}, .machine = H100Profile()};
  for (const double rate : {1e9, 1e13}) {
    options.machine->host_memory_rate = rate;
    for (const PlanSummary::Block& block :
         Must(Engine::Plan(model, options)).blocks) {
      CHECK(block.updated_on_host == (rate > 1e9 ? block.parameters : 0));
    }
  }
}

TEST_CASE("in simulation, copies hide behind the computation") {
  const nn::Llama model = EightLayers();
  for (const auto& [offload, gain] :
       {std::pair(Offload{kDevice, kHost, kDevice, kDevice}, 1.5),
        {{kDevice, kDevice, kHost, kDevice}, 1.5},
        {{kHost, kDevice, kDevice, kDevice}, 1.2}}) {
    for (const int64_t steps : {1, 2, 6}) {
      CAPTURE(Describe(offload), steps);
      EngineOptions options = Described(1, steps, offload);
      options.recompute = EngineOptions::Recompute::kNone;
      const PlanSummary free = Must(Engine::Plan(model, options));
      options.throttle.host = static_cast<double>(free.moved.uploaded_bytes +
                                                  free.moved.downloaded_bytes) /
                              free.compute_seconds;
      const double overlapped = Must(Engine::Plan(model, options)).step_seconds;
      options.compile.disable = {"overlap_copies"};
      CHECK(Must(Engine::Plan(model, options)).step_seconds >
            gain * overlapped);
    }
  }
}

TEST_CASE("auto moves what the budget forces, and is never slower for it") {
  const nn::Llama model = EightLayers();
  const int ranks = GENERATE(1, 2);
  EngineOptions options = Described(ranks, 4);
  options.throttle = {.link = 1e9, .host = 1e9};
  const PlanSummary ample = Must(Engine::Plan(model, options));
  CHECK(ample.moved == TierTraffic());
  EngineOptions none = options;
  none.offload = Offload::None();
  const int64_t without = Must(Engine::Plan(model, none)).min_device_bytes;
  CHECK(ample.min_device_bytes < without / 5);

  std::vector<double> seconds;
  for (int eighths = 0; eighths < 8; ++eighths) {
    const int64_t budget =
        ample.min_device_bytes +
        ((ample.device_bytes - ample.min_device_bytes) * eighths / 8);
    CAPTURE(ranks, budget);
    options.memory.device = none.memory.device = budget;
    const PlanSummary plan = Must(Engine::Plan(model, options));
    seconds.push_back(plan.step_seconds);
    CHECK(plan.device_bytes <= budget);
    if (eighths > 0) CHECK(plan.device_bytes > budget * 8 / 10);
    // What is away is about what the device lacks.
    CHECK(plan.host_bytes - plan.host_memory.staging <
          (ample.device_bytes - budget) + (ample.device_bytes / 5));
    if (budget >= without) {
      CHECK(plan.step_seconds <= Must(Engine::Plan(model, none)).step_seconds);
    }
  }
  CHECK(std::ranges::is_sorted(seconds, std::greater()));
}

TEST_CASE("auto fits wherever offloading without recomputation does") {
  const nn::Llama model = EightLayers(1024);
  EngineOptions options = Described(2, 4);
  EngineOptions keeping = options;
  keeping.recompute = EngineOptions::Recompute::kNone;
  const int64_t least = Must(Engine::Plan(model, keeping)).min_device_bytes;
  options.memory.device = keeping.memory.device = least;
  CHECK(Must(Engine::Plan(model, options)).step_seconds <=
        Must(Engine::Plan(model, keeping)).step_seconds);
}

TEST_CASE(
    "state leaves to make room for kept weights and deferred reductions") {
  const nn::Llama model = EightLayers();
  EngineOptions options = Described(2, 8);
  options.throttle.link = 200e6;
  const PlanSummary ample = Must(Engine::Plan(model, options));
  options.memory.device = ample.device_bytes - (ample.memory.optimizer / 2);
  const PlanSummary plan = Must(Engine::Plan(model, options));
  CHECK(plan.host_bytes > ample.memory.optimizer / 2);
  CHECK(plan.gathered_bytes == ample.gathered_bytes);
  CHECK(plan.reduced_bytes == ample.reduced_bytes);
  CHECK(plan.step_seconds < 1.01 * ample.step_seconds);
}

TEST_CASE("activations are offloaded over a fast link, and else recomputed") {
  const nn::Llama model = EightLayers(1024);
  EngineOptions options = Described(1, 2, {kDevice, kDevice});
  const PlanSummary ample = Must(Engine::Plan(model, options));
  options.memory.device = ample.device_bytes - (ample.memory.activations / 2);
  const auto recomputed = [](const PlanSummary& plan) {
    return std::ranges::count(plan.blocks, "full",
                              &PlanSummary::Block::recompute);
  };
  const PlanSummary fast = Must(Engine::Plan(model, options));
  CHECK(recomputed(fast) == 0);
  CHECK(fast.host_memory.activations > 0);
  options.throttle.host = 1e6;
  const PlanSummary slow = Must(Engine::Plan(model, options));
  CHECK(recomputed(slow) > 0);
  CHECK(slow.moved == TierTraffic());
}

TEST_CASE("auto uses the disk only for what the host cannot hold") {
  const nn::Llama model = EightLayers();
  EngineOptions options = Described(1, 2);
  options.memory.device = int64_t{30} << 20;
  options.memory.disk.path = "/of/the/described/machine";
  const PlanSummary roomy = Must(Engine::Plan(model, options));
  CHECK(roomy.disk_bytes == 0);

  options.memory.host = roomy.host_bytes / 2;
  const PlanSummary tight = Must(Engine::Plan(model, options));
  CHECK(tight.host_bytes <= *options.memory.host);
  CHECK(tight.host_bytes > *options.memory.host / 2);
  CHECK(tight.disk_bytes > 0);

  options.memory.disk.path.clear();
  const std::string message(Engine::Plan(model, options).status().message());
  INFO(message);
  CHECK(absl::StrContains(message, "memory.host=auto"));
  CHECK(absl::StrContains(message, "a folder in memory.disk.path"));
}

TEST_CASE("a plan's own sizes, as budgets, give a plan that is no slower") {
  const nn::Llama model = EightLayers();
  for (const int64_t mebibytes : {12, 30, 60, 90}) {
    CAPTURE(mebibytes);
    EngineOptions options = Described(1, 8);
    options.throttle.host = 1e9;
    options.memory.device = mebibytes << 20;
    const PlanSummary roomy = Must(Engine::Plan(model, options));
    options.memory = {roomy.device_bytes, roomy.host_bytes};
    CHECK(Must(Engine::Plan(model, options)).step_seconds <=
          roomy.step_seconds);
  }
}

TEST_CASE("a folder in RAM counts against RAM") {
  const OffloadCapacity capacity{.host_bytes = 10,
                                 .disk_bytes = 100,
                                 .ram_bytes = 10,
                                 .disk_is_ram = true};
  CHECK(capacity.Holds({50, 4, 6}));
  CHECK_FALSE(capacity.Holds({50, 4, 7}));
}

TEST_CASE("on the CPU, state that RAM cannot hold goes to disk") {
  const nn::Llama model = EightLayers();
  EngineOptions options = Described(2, 2);
  options.machine = GenericCpuProfile(2, int64_t{60} << 20);
  CHECK(absl::StrContains(Engine::Plan(model, options).status().message(),
                          "It fits with a folder in memory.disk.path"));
  options.memory.disk.path = "/of/the/described/machine";
  const PlanSummary plan = Must(Engine::Plan(model, options));
  CHECK(2 * (plan.device_bytes + plan.host_bytes) <= int64_t{60} << 20);
  CHECK(plan.disk_bytes > 0);
}

TEST_CASE("host and disk budgets hold to the byte, summed over a machine") {
  const nn::Llama model = EightLayers();
  EngineOptions options = {.batch = {16, 1},
                           .memory = {.disk = {"/of/the/described/machine"}},
                           .offload = {kHost, kDisk, kDevice, kDevice, kHost},
                           .machine = H100Profile()};
  const PlanSummary plan = Must(Engine::Plan(model, options));
  const auto refusal = [&] {
    const absl::Status status = Engine::Plan(model, options).status();
    CHECK(absl::IsResourceExhausted(status));
    return std::string(status.message());
  };
  options.machine->host_bytes = 8 * plan.host_bytes;
  options.memory.disk.size = plan.disk_bytes;
  Must(Engine::Plan(model, options));

  --options.machine->host_bytes;
  CHECK(absl::StrContains(refusal(), absl::StrCat(plan.host_bytes, " bytes")));
  CHECK(absl::StrContains(refusal(), "for the 8 ranks of a machine"));
  ++options.machine->host_bytes;
  --*options.memory.disk.size;
  CHECK(absl::StrContains(refusal(),
                          absl::StrCat("memory.disk.size=", plan.disk_bytes)));
}

TEST_CASE("DeepCompile swaps what does not fit on every micro-step") {
  const nn::Llama model = EightLayers(1024);
  EngineOptions options =
      Described(1, 8, {.parameters = kDevice, .activations = kDevice});
  options.recompute = EngineOptions::Recompute::kNone;
  const PlanSummary ample = Must(Engine::Plan(model, options));
  const int64_t half = ample.memory.optimizer / 2;
  options.memory.device = ample.device_bytes - half;
  const PlanSummary ours = Must(Engine::Plan(model, options));
  options.compile.pipeline = "deepcompile";
  const PlanSummary theirs = Must(Engine::Plan(model, options));
  CHECK(theirs.moved.uploaded_bytes == theirs.moved.downloaded_bytes);
  CHECK(theirs.moved.uploaded_bytes >= 8 * half);
  CHECK(theirs.moved.uploaded_bytes < 8 * half * 5 / 4);
  CHECK(ours.moved.uploaded_bytes < 2 * half);

  options.offload = {kHost, kHost};
  CheckRefused(Engine::Plan(model, options).status(),
               {"one offload at a time"});
}

TEST_CASE("swapped state keeps its bits") {
  const nn::Llama model(TinyLlama(), 64);
  const Scratch disk;
  const DType compute = GENERATE(DType::kF32, DType::kBF16);
  const int64_t micro_steps = GENERATE(1, 2, 4);
  EngineOptions options = AdamW({2, 3}, compute, disk);
  options.batch.global = 2 * micro_steps;
  options.recompute = EngineOptions::Recompute::kNone;
  options.compile = {.pipeline = "deepcompile", .poison = true};
  const auto batch = [](int64_t samples) -> Batch {
    Integers tokens(samples * 64);
    for (size_t i = 0; i < tokens.size(); ++i)
      tokens[i] = static_cast<int32_t>(i * i % 23);
    return {{"tokens", tokens}, {"targets", tokens}};
  };
  const std::vector batches = {batch(options.batch.global), batch(2),
                               batch(options.batch.global)};
  const Outcome plain = Train(model, options, batches);
  const int64_t without = Must(Engine::Plan(model, options)).min_device_bytes;
  options.offload.optimizer = kHost;
  const int64_t least = Must(Engine::Plan(model, options)).min_device_bytes;
  for (const int64_t budget : {least, (least + without) / 2}) {
    options.memory.device = budget;
    const Outcome swapped = Train(model, options, batches);
    CHECK(swapped.steps[0].moved.uploaded_bytes > 0);
    CheckSameBits(swapped, plain);
  }
}

}  // namespace
}  // namespace shardwright::testing
