// Saving and loading through the C++ API.

#include "shardwright/engine/checkpoint/checkpoint.h"

#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/engine/checkpoint/saver.h"
#include "shardwright/engine/checkpoint/series.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/ir/functions.h"
#include "shardwright/nn/layers.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

using Names = std::vector<std::string>;

EngineOptions AdamW(Layout layout, int64_t global_batch = 8) {
  EngineOptions options = Sgd(0.01, global_batch, layout);
  options.optimizer.type = nn::OptimizerType::kAdamW;
  options.optimizer.clip_norm = 1;
  options.steps = 10;
  options.schedule = {.type = nn::ScheduleType::kCosine, .warmup_steps = 2};
  return options;
}

// Trains on the first half of `batches`, saves, and goes on with a new engine.
Outcome TrainInHalves(const nn::Model& model, const EngineOptions& first,
                      const EngineOptions& second,
                      const std::vector<Batch>& batches) {
  const Scratch folder;
  Engine engine = Must(Engine::Compile(model, first));
  Outcome outcome{.updates = ReadWeights(engine, model)};
  for (const Batch& batch : batches) {
    if (outcome.steps.size() == batches.size() / 2) {
      Must(SaveCheckpoint(engine, folder / "saved"));
      engine = Must(Engine::Compile(model, second));
      Must(LoadCheckpoint(engine, folder / "saved"));
    }
    outcome.steps.push_back(Must(engine.Step(batch)));
  }
  outcome.weights = ReadWeights(engine, model);
  for (auto& [name, values] : outcome.updates) {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = outcome.weights[name][i] - values[i];
    }
  }
  return outcome;
}

std::vector<Batch> FourBatches() {
  return {TinyBatch(8, 1), TinyBatch(8, 2), TinyBatch(8, 3), TinyBatch(5, 4)};
}

TEST_CASE("R3: a checkpoint loads at any rank count and stage") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  const Outcome unbroken = Train(model, AdamW({1, 0, 8}), FourBatches());
  for (const Layout layout : {Layout{1, 0}, {2, 0}, {2, 1, 2}, {3, 2}}) {
    CAPTURE(layout.ranks, layout.stage);
    CheckClose(
        TrainInHalves(model, AdamW({4, 3}), AdamW(layout), FourBatches()),
        unbroken);
    CheckClose(
        TrainInHalves(model, AdamW(layout), AdamW({4, 3}), FourBatches()),
        unbroken);
  }
}

TEST_CASE("R6: 10 steps are 5 and 5, with dropout, a schedule and a skip") {
  class Dropping : public nn::Model {
   public:
    Tensor Loss(nn::Inputs& inputs) const override {
      return Tanh(b_(Dropout(Tanh(a_(inputs.Floats("x", {8}))), 0.5)));
    }

   private:
    nn::Linear a_{this, "a", 8, 31}, b_{this, "b", 31, 3};
  };
  std::vector<Batch> batches;
  for (uint32_t step = 0; step < 10; ++step) {
    Floats x = RandomFloats(64, step);
    if (step == 3) x[0] = NAN;
    batches.push_back({{"x", x}});
  }
  EngineOptions options = AdamW({2, 3});
  options.precision.compute = GENERATE(DType::kF32, DType::kBF16, DType::kF16);
  // The skip uses up the hysteresis, and the scale doubles after the break.
  options.precision.loss_scale = {.initial = 64, .window = 2};
  const Outcome unbroken = Train(Dropping(), options, batches);
  const Outcome resumed = TrainInHalves(Dropping(), options, options, batches);
  CHECK(resumed.weights == unbroken.weights);
  CHECK(resumed.steps[3].skipped);
  CHECK(resumed.steps[5].step == 6);
  CHECK(resumed.steps[5].lr == unbroken.steps[5].lr);
  CHECK(resumed.steps[9].loss == unbroken.steps[9].loss);
  if (options.precision.compute != DType::kF16) return;
  CHECK(resumed.steps[6].loss_scale == 128);
  CHECK(resumed.steps[7].loss_scale == 256);
}

TEST_CASE("P7: state that went through a window resumes with offload off") {
  // Several times an update's piece, a disk buffer and a file's piece.
  constexpr int64_t kSize = 1'200'003;
  const Sketch model({1}, {{kSize}, {1}}, nn::Init::Normal(1),
                     [](Tensor x, const Sketch::Weights& w, nn::Inputs&) {
                       return Tanh(x * w[0]);
                     });
  const std::vector<Batch> batches(2, {{"x", Floats{0.5, -2}}});
  const Scratch disk;
  EngineOptions off = AdamW({}, 2);
  off.precision.compute = DType::kBF16;
  EngineOptions on = off;
  on.offload = {Tier::kDisk, Tier::kDisk};
  on.memory.disk.path = disk.path();
  const Outcome unbroken = Train(model, off, batches);
  CheckSameBits(TrainInHalves(model, on, off, batches), unbroken);
  CheckSameBits(TrainInHalves(model, off, on, batches), unbroken);
}

// Weights of 1, 7 and 2 elements that count up from 1. The last is not used.
class Saved {
 protected:
  Saved() {
    const WeightSource counting = [](std::string_view, int64_t offset,
                                     std::span<float> values) {
      for (float& value : values) value = static_cast<float>(++offset);
      return absl::OkStatus();
    };
    engine_ =
        Must(Engine::Compile(Model({{1}, {7}, {2}}), AdamW({3, 3}), counting));
    Must(SaveCheckpoint(*engine_, folder_ / "c",
                        {{{"mine", "1"}}, {{"notes.txt", "hello"}}}));
  }

  static Sketch Model(const std::vector<Shape>& shapes) {
    return {{1},
            shapes,
            nn::Init::Constant(0),
            [](Tensor x, const Sketch::Weights& w, nn::Inputs&) {
              return x * w[0] * w[1];
            }};
  }

  void Edit(const std::string& file, const char* from, const char* to) {
    folder_.Write(file, absl::StrReplaceAll(folder_.Read(file), {{from, to}}));
  }

  Scratch folder_;
  absl::StatusOr<Engine> engine_;
};

TEST_CASE_METHOD(Saved, "the files are as the format says") {
  CHECK(folder_.List() == Names{"c"});
  CHECK(folder_.List("c") ==
        Names{"manifest.json", "notes.txt", "rank-00000.safetensors",
              "rank-00001.safetensors", "rank-00002.safetensors"});
  const auto read = [&](int rank) {
    WeightMap tensors;
    for (const auto& [name, tensor] : Must(io::OpenSafetensors(
             folder_ / ("c/" + checkpoint::ShardFile(rank))))) {
      tensors[name].resize(tensor.shape.at(0));
      Must(tensor.Read(0, tensors[name]));
    }
    return tensors;
  };
  CHECK(read(1) == WeightMap{{"w1/master", {4, 5, 6}},
                             {"w1/exp_avg", {0, 0, 0}},
                             {"w1/exp_avg_sq", {0, 0, 0}},
                             {"w2/master", {2}}});
  CHECK(read(2).at("w1/master") == Floats{7});

  const checkpoint::Manifest manifest =
      Must(Checkpoint::Open(folder_ / "c")).manifest();
  CHECK(manifest.metadata.at("mine") == "1");
  CHECK(manifest.order == engine_->plan().order);
  CHECK(manifest.files.back().crc32c == 0x9a71bb4c);  // CRC-32C of "hello".
}

TEST_CASE_METHOD(Saved, "any damage to any file is found, and named") {
  for (const std::string& name : folder_.List("c")) {
    const std::string file = "c/" + name;
    const std::string whole = folder_.Read(file);
    const auto check = [&] {
      const absl::Status status = Checkpoint::Open(folder_ / "c").status();
      INFO(file << ": " << status);
      CHECK(absl::IsDataLoss(status));
      CHECK(absl::StrContains(status.message(), name));
    };
    const size_t version = whole.find("\"version\"");
    for (size_t at = 0; at < std::min(whole.size(), version); at += 13) {
      std::string changed = whole;
      changed[at] ^= 1;
      folder_.Write(file, changed);
      check();
    }
    folder_.Write(file, whole.substr(0, whole.size() / 2));
    check();
    std::filesystem::remove(folder_ / file);
    check();
    folder_.Write(file, whole);
  }
  Edit("c/manifest.json", "\n", "\r\n");
  Must(Checkpoint::Open(folder_ / "c"));
}

TEST_CASE_METHOD(Saved, "a later format is refused by name") {
  Edit("c/manifest.json", "\"version\": 1", "\"version\": 3");
  CheckRefused(Checkpoint::Open(folder_ / "c").status(),
               {"format version 3", "up to version 2"});
}

TEST_CASE_METHOD(Saved, "R8: another model is refused with the difference") {
  const auto refuse = [&](const std::vector<Shape>& shapes,
                          const EngineOptions& options, const char* words) {
    Engine other = Must(Engine::Compile(Model(shapes), options));
    CheckRefused(LoadCheckpoint(other, folder_ / "c"), {words});
    CHECK(Must(other.ReadParameter("w0")) == Floats{0});
  };
  refuse({{1}, {8}, {2}}, AdamW({}), "'w1' is [7] there, and [8] here");
  refuse({{1}, {7}, {2}, {2}}, AdamW({}), "has no 'w3'");
  refuse({{1}, {7}}, AdamW({}), "also has 'w2'");
  refuse({{1}, {7}, {2}}, Sgd(1, 8), "another optimizer");
}

TEST_CASE_METHOD(Saved, "a save replaces a checkpoint and nothing else") {
  Must(engine_->Step({{"x", Floats{1}}}));
  Saver saver;
  Must(saver.Begin(*engine_, folder_ / "c"));
  const Floats at_save = Must(engine_->ReadParameter("w1"));
  Must(engine_->Step({{"x", Floats{1}}}));
  Must(saver.Finish());
  Must(LoadCheckpoint(*engine_, folder_ / "c"));
  CHECK(Must(engine_->ReadParameter("w1")) == at_save);
  CHECK(engine_->counts() == StepCounts{1, 1});

  folder_.Write("mine/thesis.tex", "years of work");
  CheckRefused(SaveCheckpoint(*engine_, folder_ / "mine"),
               {"not a checkpoint"});
  CheckRefused(SaveCheckpoint(*engine_, ""), {"ends in none"});
  CheckRefused(SaveCheckpoint(*engine_, folder_ / "c/."), {"ends in none"});
  CHECK(folder_.List() == Names{"c", "mine"});
}

TEST_CASE_METHOD(Saved, "a series goes by number, and passes over damage") {
  const CheckpointSeries series(folder_ / "all");
  while (Must(engine_->Step({{"x", Floats{1}}})).step <= 11) {
    const int64_t step = engine_->counts().steps;
    if (step >= 8) Must(SaveCheckpoint(*engine_, series.PathOf(step)));
  }
  folder_.Write("all/step-9-best/file", "the user's");
  folder_.Write("all/.step-12.partial/file", "of a killed save");
  Must(series.Prune(3));
  CHECK(folder_.List("all") ==
        Names{"step-10", "step-11", "step-9", "step-9-best"});

  folder_.Write("all/step-11/rank-00001.safetensors", "short");
  const CheckpointSeries::Latest latest = Must(series.OpenLatest());
  CHECK((latest.whole && latest.whole->manifest().counts.steps == 10));
  CHECK(latest.later.size() == 1);
}

TEST_CASE("an engine follows an earlier order of sums where it fits") {
  const nn::Llama model({.vocab_size = 256,
                         .hidden_size = 128,
                         .intermediate_size = 352,
                         .num_hidden_layers = 3,
                         .num_attention_heads = 4,
                         .num_key_value_heads = 4,
                         .head_dim = 32},
                        64);
  EngineOptions options = {.batch = {16, 1},
                           .ranks = 2,
                           .threads = 1,
                           .offload = EngineOptions::Offload::None(),
                           .machine = GenericCpuProfile(8, int64_t{1} << 32),
                           .throttle = {1e8}};
  options.parallel = PinnedDegrees::All({});
  const PlanSummary ample = Must(Engine::Plan(model, options));
  options.memory.device = (ample.min_device_bytes + ample.device_bytes) / 2;
  const SumOrder earlier = Must(Engine::Plan(model, options)).order;
  REQUIRE(earlier.reduced_once != ample.order.reduced_once);

  options.memory.device = options.batch.micro = std::nullopt;
  options.threads.reset();
  REQUIRE(Must(Engine::Plan(model, options)).order.micro_batch > 1);
  options.earlier = earlier;
  PlanSummary plan = Must(Engine::Plan(model, options));
  CHECK(plan.order == earlier);
  CHECK(plan.notes.empty());

  options.earlier = ample.order;
  options.memory.device = ample.min_device_bytes;
  plan = Must(Engine::Plan(model, options));
  REQUIRE(plan.notes.size() == 1);
  CHECK(absl::StrContains(plan.notes[0], "deferred reductions"));
}

}  // namespace
}  // namespace shardwright::testing
