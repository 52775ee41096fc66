// What a registered family can read, and how its tensors are stored.

#include <cstdint>
#include <map>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/io/json.h"
#include "shardwright/models/hf/export.h"
#include "shardwright/models/hf/source.h"
#include "shardwright/models/llama/fields.h"
#include "shardwright/models/registry.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::hf {
namespace {

using testing::CheckRefused;
using testing::Must;
using testing::Scratch;

// A Llama with a field of each kind, some of which size its MLPs.
std::unique_ptr<nn::LanguageModel> BuildTapered(ModelFields& fields,
                                                int64_t length, nn::Row row) {
  nn::DecoderConfig decoder =
      nn::DecoderConfigOf(ReadLlamaFields(fields, {.vocab_size = 5,
                                                   .hidden_size = 4,
                                                   .num_hidden_layers = 2,
                                                   .num_attention_heads = 2}));
  const JsonField taper = fields.Get("taper");
  const std::vector<JsonField> sizes = taper["sizes"].Items();
  for (size_t i = 0; i < sizes.size() && i < decoder.layers.size(); ++i) {
    decoder.layers[i].mlp_hidden = sizes[i].Integer(1, 99).value_or(1);
    decoder.layers[i].mlp.bias = taper["bias"].Flag().value_or(false);
  }
  decoder.embedding_scale = taper["scale"].Number(0, 9).value_or(1);
  for (auto& layer : decoder.layers)
    layer.mlp_name = fields.Text("mlp_name", "mlp");
  fields.Ignore("comment");
  return std::make_unique<nn::Decoder>(decoder, length, row);
}

absl::StatusOr<ModelConfig> ReadTapered(std::vector<ConfigField> fields) {
  static const absl::Status registered = [] {
    Must(RegisterModelFamily({"unnamed", BuildTapered}));
    return RegisterModelFamily({"tapered", BuildTapered, "TaperedForCausalLM"});
  }();
  Must(registered);
  fields.insert(fields.begin(), {"model_type", R"("tapered")"});
  return ModelConfig::Read("", fields);
}

TEST_CASE("a registered family reads strings, lists, objects and null") {
  const ModelConfig config =
      Must(ReadTapered({{"taper", R"({"sizes": [7, null], "bias": true})"},
                        {"mlp_name", R"("ffn")"},
                        {"comment", "[1]"}}));
  std::map<std::string, Shape> shapes;
  for (const io::TensorSpec& tensor : config.Tensors())
    shapes[tensor.name] = tensor.shape;
  CHECK(shapes.at("model.layers.0.ffn.up_proj.bias") == Shape{7});
  CHECK(shapes.at("model.layers.1.ffn.up_proj.bias") == Shape{1});
  CHECK(config.Fields().at("taper") == R"({"bias":true,"sizes":[7,null]})");
  CHECK(config.Fields().at("mlp_name") == R"("ffn")");
  CHECK_FALSE(config.Fields().contains("comment"));
}

TEST_CASE("an error in a nested value names its place") {
  const auto refused = [](const std::string& name, const std::string& json,
                          const std::string& error) {
    CheckRefused(ReadTapered({{name, json, "run.yaml:4"}}).status(),
                 {"run.yaml:4: model.config." + error});
  };
  refused("taper", R"({"sizes": [7, "x"]})",
          R"(taper.sizes[1] is "x", and must be an integer from 1 to 99)");
  refused("taper", R"({"sizes": 7})", "taper.sizes is 7, and must be a list");
  refused("taper", R"({"sizes": [1], "bias": 1})",
          "taper.bias is 1, and must be true or false");
  refused("taper", R"({"scale": 10})",
          "taper.scale is 10, and must be a number from 0 to 9");
  refused("taper", "3", "taper is 3, and must be a map");
  refused("mlp_name", "3", "mlp_name is 3, and must be a string");
}

TEST_CASE("an export's architectures names the class, never the model_type") {
  const auto exported = [](const std::vector<ConfigField>& fields) {
    const std::string text = Must(ReadTapered(fields)).ToJson(DType::kF32);
    return io::Member(io::Json::parse(text), "architectures").dump();
  };
  const ConfigField unnamed = {"model_type", R"("unnamed")"};
  CHECK(exported({}) == R"(["TaperedForCausalLM"])");
  CHECK(exported({unnamed}) == "null");
  CHECK(exported({unnamed, {"architectures", R"(["Own"])"}}) == R"(["Own"])");
  CHECK(exported({unnamed, {"architectures", R"(["unnamed"])"}}) == "null");
}

// Each element is its index in its tensor.
absl::Status Indices(std::string_view /*name*/, int64_t offset,
                     std::span<float> values) {
  std::iota(values.begin(), values.end(), static_cast<float>(offset));
  return absl::OkStatus();
}

TEST_CASE("stacked experts are stored one by one, and also load fused") {
  const Scratch dir;
  dir.Write("config.json", R"({"model_type": "qwen3_moe", "vocab_size": 5,
      "hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 2,
      "num_key_value_heads": 1, "num_experts": 3, "num_experts_per_tok": 1,
      "moe_intermediate_size": 2})");
  const ModelSource fresh = Must(OpenModel({dir / "config.json"}));
  const std::string experts = "model.layers.0.mlp.experts.";
  // Each expert has 8 elements, so this reads parts of all three.
  const auto read = [&](const std::string& folder) {
    std::vector<float> values(10);
    Must(Must(OpenModel({folder}))
             .weights(experts + "up_proj.weight", 7, values));
    return values;
  };

  Must(ExportModel(fresh, Indices, {dir / "out"}));
  const io::StoredTensors stored =
      Must(io::OpenSafetensors(dir / "out/model.safetensors"));
  CHECK(stored.at(experts + "2.down_proj.weight").shape == Shape{4, 2});
  CHECK(read(dir / "out") ==
        std::vector<float>{7, 8, 9, 10, 11, 12, 13, 14, 15, 16});

  std::vector<io::TensorSpec> fused = fresh.config.Tensors();
  std::erase_if(fused, [&](const io::TensorSpec& t) {
    return t.name.starts_with(experts);
  });
  fused.push_back({experts + "gate_up_proj", {3, 4, 4}});
  fused.push_back({experts + "down_proj", {3, 4, 2}});
  Must(io::WriteSafetensors(dir / "model.safetensors", fused, DType::kF32,
                            Indices));
  CHECK(read(dir.path()) ==
        std::vector<float>{15, 24, 25, 26, 27, 28, 29, 30, 31, 40});
}

}  // namespace
}  // namespace shardwright::hf
