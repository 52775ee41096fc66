// Frozen matrices in NF4. tests/parity/ compares training with PEFT's.

#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "catch2/generators/catch_generators_range.hpp"
#include "shardwright/engine/checkpoint/checkpoint.h"
#include "shardwright/engine/checkpoint/saver.h"
#include "shardwright/engine/nf4_packing.h"
#include "shardwright/engine/quantized_weights.h"
#include "shardwright/io/json.h"
#include "shardwright/ir/functions.h"
#include "shardwright/models/gpt2/gpt2.h"
#include "shardwright/nn/experts.h"
#include "shardwright/nn/layers.h"
#include "shardwright/nn/lora.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

using Names = std::set<std::string>;

// As in make_nf4.py.
Floats Scattered(int64_t count) {
  Floats values(count);
  for (int64_t i = 0; i < count; ++i) {
    const double unit = (static_cast<uint32_t>(i * 2654435761) * 0x1p-31) - 1;
    const int64_t size = 1 + (i / 64 % 37);
    values[i] = static_cast<float>(unit * unit * unit *
                                   static_cast<double>(size) / 256);
  }
  return values;
}

uint32_t Crc32(const void* bytes, int64_t count) {
  return crc32_z(0, static_cast<const Bytef*>(bytes), count);
}

EngineOptions InNf4(EngineOptions options) {
  options.quantize = EngineOptions::Quantize::kNf4;
  return options;
}

Names Quantized(const nn::Model& model, bool trains = true) {
  Names names;
  for (const auto& [name, matrix] : Must(ChooseQuantized(model, trains)))
    names.insert(name + (matrix.transposed ? "^T" : ""));
  return names;
}

std::unique_ptr<nn::Model> WithAdapters(std::unique_ptr<nn::Model> model) {
  Must(nn::AddLora(*model, {.rank = 2}));
  return model;
}

std::unique_ptr<nn::Model> AdaptedLlama() {
  return WithAdapters(
      std::make_unique<nn::Llama>(TinyLlama(/*tied=*/false), kTinyLength));
}

std::unique_ptr<nn::Model> AdaptedGpt2() {
  return WithAdapters(
      std::make_unique<nn::Gpt2>(nn::Gpt2Config{.vocab_size = 23,
                                                .n_positions = kTinyLength,
                                                .n_embd = 10,
                                                .n_inner = 17,
                                                .n_layer = 1,
                                                .n_head = 2,
                                                .initializer_range = 0.2},
                                 kTinyLength));
}

// Only its embedding trains.
class FrozenExperts : public nn::Model {
 public:
  explicit FrozenExperts(bool stacked)
      : experts_(this, "moe", 9, 15, {.experts = 2, .stacked = stacked}) {
    for (const char* glob : {"moe.*", "wide.*", "head.*"}) Must(Freeze(glob));
    wide_.KeepInFloat32();
  }

  Tensor Loss(nn::Inputs& inputs) const override {
    const Tensor x = table_(inputs.Integers("tokens", {kTinyLength}));
    return CrossEntropy(head_(wide_(experts_(x))),
                        inputs.Labels("targets", {kTinyLength}));
  }

 private:
  nn::Embedding table_{this, "table", 23, 9};
  nn::MixtureOfExperts experts_;
  nn::Linear wide_{this, "wide", 9, 9};
  nn::Linear head_{this, "head", 9, 23};
};

WeightSource SourceOf(const WeightMap& weights) {
  return [&weights](std::string_view name, int64_t offset,
                    std::span<float> values) {
    std::copy_n(weights.at(std::string(name)).begin() + offset, values.size(),
                values.begin());
    return absl::OkStatus();
  };
}

// Takes two steps, and returns their losses and norms, and an evaluation's
// loss.
std::vector<double> TwoSteps(Engine& engine) {
  std::vector<double> results;
  for (const uint32_t seed : {1, 2}) {
    const StepResult step = Must(engine.Step(TinyBatch(6, seed)));
    results.insert(results.end(), {step.loss, step.grad_norm});
  }
  results.push_back(Must(engine.Evaluate(TinyBatch(3))).loss);
  return results;
}

TEST_CASE("NF4 has the codes and scales of bitsandbytes") {
  constexpr int64_t kStride = 101;
  const io::Json record =
      Must(io::ReadJsonObject("tests/parity/fixture/nf4.json"));
  for (const io::Json& test : record.at("cases")) {
    const nf4::Matrix matrix{test.at("shape").get<Shape>(),
                             test.at("transposed")};
    CAPTURE(ToString(matrix.shape));
    const nf4::Layout layout = matrix.layout();
    Floats values = test.value("values", Scattered(layout.elements));
    const Floats words = Must(nf4::Pack(matrix, values));
    CHECK(Crc32(words.data(), CeilDiv(layout.elements, 2)) ==
          test.at("codes_crc32").get<uint32_t>());
    CHECK(Crc32(&words[layout.scales()], layout.blocks()) ==
          test.at("scales_crc32").get<uint32_t>());

    // The mean of the scales is summed in another order.
    Must(nf4::Round(matrix, values));
    const float limit =
        4 * std::numeric_limits<float>::epsilon() * std::ranges::max(values);
    for (int64_t i = 0; i < layout.elements; i += kStride) {
      CHECK(std::abs(values[i] -
                     test.at("widened").at(i / kStride).get<float>()) <= limit);
    }

    for (const int64_t offset :
         {layout.elements / 3, layout.elements * 6 / 7}) {
      Floats part(layout.elements - offset - 1);
      Must(nf4::Unpack(
          matrix,
          [&](int64_t first, std::span<float> to) {
            std::copy_n(words.begin() + first, to.size(), to.begin());
            return absl::OkStatus();
          },
          offset, part));
      CHECK(std::equal(part.begin(), part.end(), values.begin() + offset));
    }
  }
}

TEST_CASE("only the frozen matrices of hidden layers are quantised") {
  const Names llama = Quantized(*AdaptedLlama());
  CHECK(llama.size() == 14);
  CHECK(std::ranges::all_of(llama, [](const std::string& name) {
    return name.ends_with("_proj.weight");
  }));
  CHECK(Quantized(*AdaptedGpt2()) ==
        Names{"transformer.h.0.attn.c_attn.weight^T",
              "transformer.h.0.attn.c_proj.weight^T",
              "transformer.h.0.mlp.c_fc.weight^T",
              "transformer.h.0.mlp.c_proj.weight^T"});
  CHECK(Quantized(FrozenExperts(/*stacked=*/true)) ==
        Names{"moe.experts.down_proj.weight", "moe.experts.gate_proj.weight",
              "moe.experts.up_proj.weight"});
  CHECK(Quantized(FrozenExperts(/*stacked=*/false)).size() == 6);

  nn::Llama model(TinyLlama(), kTinyLength);
  CHECK(Quantized(model, /*trains=*/false) == llama);
  Must(model.Freeze("*embed_tokens*"));
  CheckRefused(Engine::Plan(model, InNf4(Sgd(0.1, 2))).status(),
               {"model.quantize", "down_proj.weight' trains", "lora.rank"});
  Must(model.Freeze("*.1.mlp.up_proj.*"));
  CHECK(Quantized(model) == Names{"model.layers.1.mlp.up_proj.weight"});

  const Sketch head({3}, {{3, 2}}, nn::Init::Normal(1),
                    [](Tensor x, const Sketch::Weights& w, nn::Inputs&) {
                      return Matmul(x, w[0]);
                    });
  CheckRefused(Engine::Plan(head, InNf4(Sgd(0.1, 2))).status(),
               {"model.quantize", "no matrix"});
}

TEST_CASE("a run in NF4 has the bits of a run on the widened weights") {
  const int kind = GENERATE(range(0, 4));
  const std::unique_ptr<nn::Model> model =
      kind > 1 ? std::make_unique<FrozenExperts>(kind == 2)
               : (kind == 0 ? AdaptedLlama : AdaptedGpt2)();
  Engine plain = Must(Engine::Compile(*model, Sgd(0.1, 6)));
  WeightMap widened = ReadWeights(plain, *model);
  for (const auto& [name, matrix] : Must(ChooseQuantized(*model, true)))
    Must(nf4::Round(matrix, widened.at(name)));

  const Scratch disk;
  std::vector<EngineOptions> layouts = {
      Sgd(0.1, 6, {1, 0, 6}), Sgd(0.1, 6, {3, 1, 1}), Sgd(0.1, 6, {2, 3, 1}),
      Sgd(0.1, 6, {3, 3, 2})};
  layouts[1].precision.compute = DType::kBF16;
  layouts[2].recompute = EngineOptions::Recompute::kFull;
  layouts[2].offload = {Tier::kHost, Tier::kHost, Tier::kHost};
  layouts[3].offload.parameters = Tier::kDisk;
  layouts[3].memory.disk.path = disk.path();
  for (EngineOptions& options : layouts) {
    CAPTURE(kind, options.ranks, options.sharding.stage);
    options.compile.poison = true;
    Engine ours = Must(Engine::Compile(*model, InNf4(options)));
    CHECK(ReadWeights(ours, *model) == widened);
    Engine theirs = Must(Engine::Compile(*model, options, SourceOf(widened)));
    CHECK(TwoSteps(ours) == TwoSteps(theirs));
    CHECK(ReadWeights(ours, *model) == ReadWeights(theirs, *model));
  }
}

TEST_CASE("weights are stored, gathered and offloaded in 4.13 bits") {
  constexpr int64_t kLayers = 6;
  constexpr int64_t kWidth = 256;
  constexpr int64_t kLayerWeights = 7 * kWidth * kWidth;
  // Codes, a byte for each 64, a float for each 16,384, and the mean.
  constexpr int64_t kLayerBytes = 7 * (32768 + 1024 + 16 + 4);
  nn::Llama model({.vocab_size = 23,
                   .hidden_size = kWidth,
                   .intermediate_size = kWidth,
                   .num_hidden_layers = kLayers,
                   .num_attention_heads = 4,
                   .num_key_value_heads = 4,
                   .head_dim = 64},
                  kTinyLength);
  Must(model.Freeze("*_proj.weight"));
  const auto plans = [&](EngineOptions options) {
    options.precision.compute = DType::kBF16;
    return std::pair(Must(Engine::Plan(model, options)),
                     Must(Engine::Plan(model, InNf4(options))));
  };
  constexpr int64_t kSaved = kLayers * ((2 * kLayerWeights) - kLayerBytes);

  EngineOptions options = Sgd(0.1, 1);
  options.recompute = GENERATE(EngineOptions::Recompute::kNone,
                               EngineOptions::Recompute::kFull);
  const auto [plain, packed] = plans(options);
  CHECK(packed.parameters == plain.parameters);
  CHECK(packed.memory.working_copies == plain.memory.working_copies - kSaved);
  CHECK(packed.memory.gathered_weights > 0);
  CHECK(packed.device_bytes <=
        plain.device_bytes - kSaved + (2 * kLayerWeights) + kLayerBytes);
  CHECK(packed.compute_seconds > plain.compute_seconds);

  options.offload.parameters = Tier::kHost;
  const auto [plain_away, packed_away] = plans(options);
  CHECK(packed_away.host_memory.working_copies ==
        plain_away.host_memory.working_copies - kSaved);

  // On two ranks each matrix has a word of padding.
  const auto [plain_shards, packed_shards] = plans(Sgd(0.1, 2, {2, 1, 1}));
  CHECK(packed_shards.gathered_bytes ==
        plain_shards.gathered_bytes - kSaved + (kLayers * 7 * 4));
}

TEST_CASE("a checkpoint holds the packed words, so resuming is exact") {
  const std::unique_ptr<nn::Model> model =
      GENERATE(true, false) ? AdaptedLlama() : AdaptedGpt2();
  const Scratch scratch;
  EngineOptions options = InNf4(Sgd(0.1, 6, {3, 3, 1}));
  Engine engine = Must(Engine::Compile(*model, options));
  TwoSteps(engine);
  const WeightMap saved = ReadWeights(engine, *model);
  Must(SaveCheckpoint(engine, scratch / "saved"));

  const WeightSource source =
      Must(Checkpoint::Open(scratch / "saved")).weights();
  Engine unpacked = Must(Engine::Compile(*model, Sgd(0.1, 6), source));
  CHECK(ReadWeights(unpacked, *model) == saved);
  CheckRefused(LoadCheckpoint(unpacked, scratch / "saved"),
               {"another model.quantize", "nf4"});

  const auto resume = [&](Layout layout) {
    Engine resumed =
        Must(Engine::Compile(*model, InNf4(Sgd(0.1, 6, layout)), source));
    Must(LoadCheckpoint(resumed, scratch / "saved"));
    Must(resumed.SetPipeline(Pipeline::Default()));
    CHECK(ReadWeights(resumed, *model) == saved);
    return TwoSteps(resumed);
  };
  resume({2, 0, 3});
  CHECK(resume({3, 3, 1}) == TwoSteps(engine));
}

TEST_CASE("written weights are quantised, and must be finite") {
  const std::unique_ptr<nn::Model> model = AdaptedLlama();
  const std::string name = "model.layers.1.mlp.up_proj.weight";
  const EngineOptions options = InNf4(Sgd(0.1, 6, {2, 3, 1}));
  Engine engine = Must(Engine::Compile(*model, options));
  const nf4::Matrix matrix{{19, 13}};
  Floats values = RandomFloats(Elements(matrix.shape));
  Must(engine.WriteParameter(name, values));
  Must(nf4::Round(matrix, values));
  WeightMap weights = ReadWeights(engine, *model);
  CHECK(weights.at(name) == values);

  weights.at(name).back() = GENERATE(NAN, -INFINITY);
  CheckRefused(engine.WriteParameter(name, weights.at(name)),
               {name, "not finite"});
  CHECK(Must(engine.ReadParameter(name)) == values);
  CheckRefused(Engine::Compile(*model, options, SourceOf(weights)).status(),
               {name, "not finite"});
}

}  // namespace
}  // namespace shardwright::testing
