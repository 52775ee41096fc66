#include "shardwright/tests/parity/parity.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/data/datasets.h"
#include "shardwright/data/sampler.h"
#include "shardwright/engine/engine.h"
#include "shardwright/io/json.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/models/hf/source.h"
#include "shardwright/models/hf/stored_names.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/engine/slicing.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::parity {
namespace {

using io::Json;
using testing::Must;

constexpr std::string_view kFixture = "tests/parity/fixture/";
constexpr int64_t kSteps = 5;

Errors Limits(const Case& test, const Json& record, DType compute) {
  if (compute == DType::kF32 && test.optimizer == "muon") {
    const Json& own = record.at("rounding_errors");
    return {3 * own.at("loss").get<double>(),
            3 * own.at("grad_norm").get<double>(),
            1.5 * own.at("update").get<double>()};
  }
  if (compute == DType::kF32) return {1e-4, 1e-4, test.adapts ? 1e-4 : 1e-3};
  // A token that rounding sends to another expert errs alike in any type.
  const bool has_experts = test.model == "mixtral" || test.model == "gpt_oss" ||
                           test.model.ends_with("_moe");
  const bool is_finer = compute == DType::kF16 && !has_experts;
  const auto limit = [&](const char* measure) {
    return (is_finer ? 0.125 : 1) * 3 *
           record.at("bf16_errors").at(measure).get<double>();
  };
  return {limit("loss"), limit("grad_norm"), limit("update")};
}

EngineOptions Options(const Case& test, const Json& record,
                      const Layout& layout) {
  EngineOptions options = OptionsOf(layout);
  options.batch.global = record.at("batch");
  options.steps = kSteps;
  options.optimizer = {
      .type = test.optimizer == "sgd" ? nn::OptimizerType::kSgd
                                      : nn::OptimizerType::kAdamW,
      .lr = record.at("lr"),
      .betas = record.at("betas").get<std::array<double, 2>>(),
      .eps = record.at("eps"),
      .weight_decay = record.at("weight_decay"),
      .decay_vectors = record.at("decay_vectors"),
      .clip_norm = record.at("clip_norm"),
  };
  if (test.optimizer == "muon")
    options.optimizer.type = nn::OptimizerType::kMuon;
  options.schedule.warmup_steps = record.at("warmup_steps");
  if (test.quantizes) options.quantize = EngineOptions::Quantize::kNf4;
  return options;
}

// |ours - theirs| / |theirs - first|
double UpdateError(const std::vector<float>& first,
                   const std::vector<float>& ours,
                   const std::vector<float>& theirs) {
  REQUIRE(ours.size() == theirs.size());
  double error = 0;
  double update = 0;
  for (size_t i = 0; i < theirs.size(); ++i) {
    error += std::pow(double{ours[i]} - theirs[i], 2);
    update += std::pow(double{theirs[i]} - first[i], 2);
  }
  // A buffer has no update, and must stay exactly as it is.
  return error == 0 ? 0 : std::sqrt(error / update);
}

// A NaN fails too.
void Hold(double error, double limit, double& worst) {
  CHECK(error <= limit);
  worst = std::max(worst, error);
}

// Gives `model` and `source` the adapter in `folder`, and returns its tensors.
std::vector<hf::StoredPart> Adapt(const std::string& folder, nn::Module& model,
                                  hf::ModelSource& source) {
  hf::Adapter adapter = Must(hf::OpenAdapter(folder));
  Must(hf::FitAdapter(source.config, adapter));
  Must(nn::AddLora(model, adapter.config.lora));
  source.weights = [own = adapter.weights, base = source.weights](
                       std::string_view name, int64_t offset,
                       std::span<float> values) {
    return (nn::IsAdapterParameter(name) ? own : base)(name, offset, values);
  };
  std::vector<hf::StoredPart> parts;
  parts.reserve(adapter.tensors.size());
  for (const auto& [name, shape] : adapter.tensors)
    parts.push_back({{absl::StrCat(hf::kPeftPrefix, name), shape}, name});
  return parts;
}

}  // namespace

EngineOptions OptionsOf(const Layout& layout) {
  EngineOptions options;
  options.batch.micro = layout.micro;
  options.precision.compute = layout.compute;
  options.precision.loss_scale.fixed = 1024;
  options.device = layout.device;
  options.ranks = layout.ranks;
  if (layout.device == DeviceKind::kCpu) options.threads = 1;
  options.parallel = PinnedDegrees::All(layout.degrees);
  options.sharding.stage = layout.stage;
  if (!layout.fuses) options.compile.disable = testing::FusionPasses();
  if (layout.recomputes) options.recompute = EngineOptions::Recompute::kFull;
  options.offload = layout.offload;
  if (layout.frugal) {
    options.recompute = EngineOptions::Recompute::kFull;
    options.offload = {Tier::kHost, Tier::kHost, Tier::kHost};
  }
  return layout.sliced ? testing::Sliced(options) : options;
}

Errors Check(const Case& test, const Layout& layout) {
  CAPTURE(test.model, test.optimizer, Name(layout.compute), layout.ranks,
          layout.stage, layout.micro, layout.frugal, layout.fuses,
          layout.sliced, ToString(Mesh{layout.ranks, layout.degrees}));
  const std::string folder = absl::StrCat(kFixture, test.model, "/");
  const std::string results =
      test.adapts ? absl::StrCat(kFixture, "adapters/", test.model, "/")
                  : folder;
  const std::string stem =
      absl::StrCat(results, test.optimizer, test.quantizes ? "-nf4" : "");
  const Json record = Must(io::ReadJsonObject(stem + ".json"));
  const int64_t length = record.at("sequence_length");
  const Errors limits = Limits(test, record, layout.compute);

  hf::ModelSource source = Must(hf::OpenModel({.from = folder + "model"}));
  const data::Dataset dataset =
      Must(data::OpenDatasets(
               {.train = {absl::StrCat(kFixture,
                                       record.at("data").get<std::string>())},
                .cut = {length, source.config.counts_tokens()}},
               {source.config.vocab_size()}))
          .train;
  const data::Sampler sampler = {dataset.samples(), kBatch, false};
  const auto model = source.config.Build(
      length, dataset.packs() ? nn::Row::kPacked : nn::Row::kSequence);
  const std::vector<hf::StoredPart> parts =
      test.adapts ? Adapt(results + "first", *model, source)
                  : hf::StoredParts(source.config);
  EngineOptions options = Options(test, record, layout);
  const testing::Scratch disk;
  if (layout.offload.optimizer == Tier::kDisk ||
      layout.offload.parameters == Tier::kDisk) {
    options.memory.disk.path = disk.path();
  }
  Engine engine = Must(Engine::Compile(*model, options, source.weights));

  Errors worst;
  for (int64_t step = 0; step < kSteps; ++step) {
    const StepResult result =
        Must(engine.Step(Must(dataset.Read(sampler.Step(step)))));
    const double loss = record.at("loss").at(step);
    const double grad_norm = record.at("grad_norm").at(step);
    CAPTURE(result.step, result.loss, loss, result.grad_norm, grad_norm);
    Hold(std::abs((result.loss / loss) - 1), limits.loss, worst.loss);
    Hold(std::abs((result.grad_norm / grad_norm) - 1), limits.grad_norm,
         worst.grad_norm);
  }

  const io::StoredTensors last =
      Must(io::OpenSafetensors(stem + ".safetensors"));
  REQUIRE(last.size() == parts.size());
  for (const auto& [tensor, parameter, offset] : parts) {
    INFO("the update of " << tensor.name);
    std::vector<float> first(Elements(tensor.shape));
    std::vector<float> ours(first.size());
    std::vector<float> theirs(first.size());
    Must(source.weights(parameter, offset, first));
    Must(engine.ReadParameter(parameter, offset, ours));
    Must(last.at(tensor.name).Read(0, theirs));
    Hold(UpdateError(first, ours, theirs), limits.update, worst.update);
  }
  return worst;
}

}  // namespace shardwright::parity
