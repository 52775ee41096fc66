#include "shardwright/models/hf/config.h"

#include <map>
#include <numbers>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/io/json.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::hf {
namespace {

using testing::CheckRefused;
using testing::Must;
using testing::Scratch;
using Fields = std::vector<ConfigField>;

absl::StatusOr<ModelConfig> Read(std::string_view text,
                                 const Fields& overrides = {}) {
  const Scratch dir;
  return ModelConfig::Read(dir.Write("config.json", text), overrides);
}

// A Llama's file, with more members.
std::string With(const std::string& members) {
  return R"({"model_type": "llama", )" + members + "}";
}

// The value that the model has for a setting.
io::Json Resolved(const ModelConfig& config, const std::string& name) {
  return io::Json::parse(config.Fields().at(name));
}

TEST_CASE("absent fields take the defaults of transformers") {
  // Checkpoints hold these texts, and resume only while they stay the same.
  const std::map<std::string, std::string> defaults = {
      {"model_type", R"("llama")"},
      {"vocab_size", "32000"},
      {"hidden_size", "4096"},
      {"intermediate_size", "11008"},
      {"num_hidden_layers", "32"},
      {"num_attention_heads", "32"},
      {"num_key_value_heads", "32"},
      {"head_dim", "128"},
      {"rms_norm_eps", "1e-06"},
      {"rope_theta", "10000.0"},
      {"rope_scaling", R"({"rope_type":"default"})"},
      {"tie_word_embeddings", "false"},
      {"attention_bias", "false"},
      {"attention_dropout", "0.0"},
      {"mlp_bias", "false"},
      {"pad_token_id", "-1"}};
  const ModelConfig config = Must(Read(With(R"("head_dim": null)")));
  CHECK(config.Fields() == defaults);
  CHECK(io::Json::parse(config.ToJson(DType::kF32)).at("initializer_range") ==
        0.02);
}

TEST_CASE("rope_theta is read in either spelling, and an override wins") {
  const std::string old = With(R"("rope_theta": 5e5, "rope_scaling": null)");
  const std::string nested = With(
      R"("rope_theta": 3,
         "rope_parameters": {"rope_type": "default", "rope_theta": 5e5})");
  for (const std::string& file : {old, nested, "\xEF\xBB\xBF" + old + "\r\n"}) {
    const auto theta = [&](const Fields& overrides) {
      return Resolved(Must(Read(file, overrides)), "rope_theta");
    };
    CHECK(theta({}) == 5e5);
    CHECK(theta({{"rope_theta", "70"}}) == 70);
    CHECK(theta({{"rope_parameters", R"({"rope_theta": 80})"}}) == 80);
    CHECK(theta({{"rope_parameters", R"({"rope_type": "default"})"}}) == 5e5);
  }
}

TEST_CASE("fields may be given without a file, and numbers in quotes") {
  const Fields fields = {
      {"hidden_size", "8"},           {"hidden_size", "\"24\""},
      {"num_attention_heads", "4.0"}, {"rms_norm_eps", "\"1e-5\""},
      {"attention_dropout", "\"0\""}, {"hidden_act", "\"swish\""},
      {"mlp_bias", "true"},           {"pad_token_id", "-1"}};
  const ModelConfig config = Must(ModelConfig::Read("", fields));
  CHECK(Resolved(config, "head_dim") == 6);
  CHECK(Resolved(config, "num_key_value_heads") == 4);
  CHECK(Resolved(config, "rms_norm_eps") == 1e-5);
  CHECK(Resolved(config, "mlp_bias") == true);
  CHECK(Resolved(config, "pad_token_id") == 31999);
  const io::Json out = Must(io::ParseJson(config.ToJson(DType::kF32)));
  CHECK(out.at("hidden_size").dump() == "24");
  CHECK(out.at("num_attention_heads").dump() == "4");
  CHECK(out.at("attention_dropout").dump() == "0.0");
  CHECK(out.at("model_type").dump() == "\"llama\"");
}

TEST_CASE("a field that we cannot honour is refused, where it was given") {
  const Fields bad = {
      {"hidden_act", R"("gelu")"},
      {"attention_dropout", "1"},
      {"rope_scaling", R"({"rope_type": "llama3", "factor": 32})"},
      {"rope_scaling", R"({"type": "linear"})"},
      {"rope_scaling", R"("yarn")"},
      {"rope_parameters", R"({"rope_type": "yarn", "factor": "4"})"},
      {"rope_parameters",
       R"({"type": "linear", "factor": 2, "partial_rotary_factor": 0.5})"},
      {"rope_parameters", R"({"rope_type": "longrope", "factor": 2})"},
      {"rope_parameters", R"({"full_attention": {"rope_theta": 5}})"},
      {"rope_parameters", "[1]"},
      {"is_causal", "false"},
      {"quantization_config", R"({"bits": 4})"},
      {"vocab_size", "0"},
      {"vocab_size", "18446744073709551615"},
      {"vocab_size", "true"},
      {"hidden_size", "64.5"},
      {"hidden_size", "100"},
      {"hidden_size", "96"},
      {"intermediate_size", "-4"},
      {"num_hidden_layers", "1e9"},
      {"num_attention_heads", "0"},
      {"num_key_value_heads", "5"},
      {"head_dim", "7"},
      {"head_dim", "514"},
      {"head_dim", "1e12"},
      {"rms_norm_eps", "-1"},
      {"rope_theta", R"("nan")"},
      {"initializer_range", "[]"},
      {"tie_word_embeddings", "1"},
      {"pad_token_id", "32000"},
      {"eos_token_id", R"(["end"])"},
      {"max_position_embeddings", R"("long")"},
  };
  for (const auto& [name, json, origin] : bad) {
    CheckRefused(Read(With(absl::StrCat("\"", name, "\":", json))).status(),
                 {"config.json: " + name + " is "});
    CheckRefused(
        ModelConfig::Read("", Fields{{name, json, "run.yaml:4"}}).status(),
        {"run.yaml:4: model.config." + name + " is "});
  }
}

TEST_CASE("what is not the config of a known family is refused") {
  CheckRefused(
      Read(R"({"model_type": "gemma3n", "sliding_window": 9})",
           {{"num_local_experts", "2"}})
          .status(),
      {R"(model_type is "gemma3n")", "qwen3_5_text", "RegisterModelFamily"});
  CheckRefused(
      Read(R"({"architectures": ["GemmaModel"], "hidden_size": 64})").status(),
      {"architectures is"});
  CheckRefused(Read("{}").status(), {"not a model's config.json"});
  CheckRefused(Read("[1]").status(), {"must hold a JSON object"});
  CheckRefused(Read("{\n\"a\": 1,\n}").status(), {"config.json", "line 3"});
  CheckRefused(Read(With(R"("a": 1e999)")).status(), {"not valid JSON"});
  CheckRefused(Read(With(R"("a": 1, "a": 2)")).status(), {"appears twice"});
}

TEST_CASE("an override must name a Llama's field, or one of the file's") {
  const std::string file = With(R"("notes": "old", "hidden_size": 24)");
  CheckRefused(Read(file, {{"num_atention_heads", "2", "run.yaml:7"}}).status(),
               {"run.yaml:7: unknown key 'model.config.num_atention_heads'; "
                "did you mean 'num_attention_heads'?"});
  const Fields heads = {{"num_attention_heads", "2"}, {"notes", "\"new\""}};
  CHECK(Resolved(Must(Read(file, heads)), "head_dim") == 12);
  CheckRefused(Read(With(R"("a": 1)"), {{"colour", "1"}}).status(),
               {"unknown key 'model.config.colour'"});
}

TEST_CASE("the written config keeps other fields, and suits both versions") {
  const ModelConfig config =
      Must(Read(With(R"("eos_token_id": [2, 3], "torch_dtype": "float32",
                        "rope_parameters": {"rope_theta": 9}, "own": {"a": 1})"),
                {{"rope_theta", "70"}}));
  const io::Json out = Must(io::ParseJson(config.ToJson(DType::kBF16)));
  const io::Json wanted = Must(io::ParseJson(R"({
    "architectures": ["LlamaForCausalLM"], "eos_token_id": [2, 3],
    "own": {"a": 1}, "dtype": "bfloat16", "torch_dtype": "bfloat16",
    "rope_theta": 70.0, "tie_word_embeddings": false, "head_dim": 128,
    "rope_parameters": {"rope_type": "default", "rope_theta": 70.0}})"));
  for (const auto& field : wanted.items()) {
    CHECK(io::Member(out, field.key()).dump() == field.value().dump());
  }
}

int64_t Parameters(std::string_view text) {
  int64_t count = 0;
  for (const io::TensorSpec& tensor : Must(Read(text)).Tensors())
    count += Elements(tensor.shape);
  return count;
}

TEST_CASE("published models have their published sizes") {
  CHECK(Parameters(R"({"model_type": "gpt2"})") == 124'439'808);
  CHECK(Parameters(R"({"model_type": "mistral"})") == 7'241'732'096);
  CHECK(Parameters(R"({"model_type": "mixtral"})") == 46'702'792'704);
  CHECK(Parameters(R"({"model_type": "qwen2", "hidden_size": 896,
      "intermediate_size": 4864, "num_hidden_layers": 24,
      "num_attention_heads": 14, "num_key_value_heads": 2,
      "tie_word_embeddings": true})") == 494'032'768);
  CHECK(Parameters(R"({"architectures": ["Qwen3ForCausalLM"],
      "hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 28,
      "num_attention_heads": 16, "num_key_value_heads": 8,
      "tie_word_embeddings": true})") == 596'049'920);
  CHECK(Parameters(R"({"model_type": "qwen3_moe", "num_hidden_layers": 48,
      "head_dim": 128})") == 30'532'122'624);
  CHECK(Parameters(R"({"model_type": "gemma3_text", "vocab_size": 262144,
      "hidden_size": 1152, "intermediate_size": 6912, "num_attention_heads": 4,
      "num_key_value_heads": 1})") == 999'885'952);
}

TEST_CASE("llama3 scaling is the same in the spellings of both versions") {
  const std::string scaling = R"("rope_type": "llama3", "factor": 32,
      "low_freq_factor": 1, "high_freq_factor": 4,
      "original_max_position_embeddings": 8192)";
  const ModelConfig old = Must(
      Read(With(R"("rope_theta": 5e5, "rope_scaling": {)" + scaling + "}")));
  const ModelConfig nested = Must(
      Read(With(R"("rope_parameters": {"rope_theta": 5e5, )" + scaling + "}")));
  CHECK(Resolved(old, "rope_scaling").at("factor") == 32);
  CHECK(old.Fields() == nested.Fields());
  CHECK(Must(Read(old.ToJson(DType::kF32))).Fields() == old.Fields());
}

TEST_CASE("a field that changes nothing in transformers is accepted") {
  const auto plain = Must(Read(With(R"("a": 1)"))).Fields();
  for (const auto& [name, json, origin] :
       Fields{{"partial_rotary_factor", "0.5"},
              {"sliding_window", "4096"},
              {"auto_map", R"({"AutoModel": "own.Model"})"},
              {"rope_scaling",
               R"({"rope_type": "default", "finetuned": true})"}}) {
    CAPTURE(name);
    CHECK(Must(Read(With(absl::StrCat("\"", name, "\":", json)))).Fields() ==
          plain);
    CHECK(Must(ModelConfig::Read("", Fields{{name, json}})).warnings().size() ==
          1);
  }
  Must(Read(R"({"model_type": "qwen2", "use_mrope": true})"));
}

TEST_CASE("rotary scaling stretches the longest sequence") {
  const auto fits = [](const std::string& type, int64_t length, nn::Row row) {
    return Must(Read(With(R"("max_position_embeddings": 64, "rope_scaling": {
                     "factor": 4, "type": ")" +
                          type + "\"}")))
        .CheckLength(length, row);
  };
  for (const char* type : {"linear", "yarn"}) {
    Must(fits(type, 256, nn::Row::kPacked));
    CheckRefused(fits(type, 257, nn::Row::kPacked), {"only 256 positions"});
  }
  Must(fits("dynamic", 999, nn::Row::kSequence));
  Must(fits("dynamic", 64, nn::Row::kPacked));
  CheckRefused(fits("dynamic", 65, nn::Row::kPacked),
               {"each sequence's length"});
}

TEST_CASE("what a family has and we lack is refused by name") {
  const auto refused = [](const std::string& family, const std::string& name,
                          const std::string& json) {
    CheckRefused(Read(absl::StrCat(R"({"model_type": ")", family, R"(", ")",
                                   name, "\": ", json, "}"))
                     .status(),
                 {name + " is "});
  };
  refused("mixtral", "router_jitter_noise", "0.1");
  refused("mixtral", "num_experts_per_tok", "9");
  refused("qwen3", "layer_types", R"(["linear_attention"])");
  refused("gpt2", "add_cross_attention", "true");
  refused("gpt2", "activation_function", R"("mish")");
  refused("qwen3_moe", "num_experts_per_tok", "129");
  refused("qwen3_moe", "mlp_only_layers", "3");
  refused("gemma3_text", "final_logit_softcapping", "30.0");
  refused("gemma3_text", "attn_logit_softcapping", "50.0");
  refused("gemma3_text", "use_bidirectional_attention", "true");
  refused("gemma3_text", "hidden_activation", R"("silu")");
  refused("gemma3_text", "sliding_window", "null");
  refused("gemma3_text", "rope_parameters", R"({"rope_theta": 5})");
  refused("qwen3_5_text", "hidden_act", R"("gelu")");
  refused("qwen3_5_text", "attn_output_gate", "false");
  refused("qwen3_5_text", "output_gate_type", R"("sigmoid")");
  refused("qwen3_5_text", "linear_key_head_dim", "256");
  refused("qwen3_5_text", "linear_conv_kernel_dim", "5");
  refused("qwen3_5_text", "linear_num_key_heads", "5");
  refused("qwen3_5_text", "partial_rotary_factor", "0.1");
  refused("qwen3_5_moe_text", "num_experts", "512");
  refused("qwen3_5_moe_text", "norm_topk_prob", "false");
  refused("gemma2", "use_bidirectional_attention", "true");
  refused("gemma2", "attn_logit_softcapping", "0");
  refused("gemma4_text", "use_bidirectional_attention", R"("all")");
  refused("gemma4_text", "global_head_dim", "1024");
  refused("gemma4_text", "global_head_dim", "7");
  refused("gemma4_text", "num_kv_shared_layers", "25");
  refused("gemma4_text", "rope_scaling", R"({"type": "linear", "factor": 2})");
  refused("gemma4_text", "per_layer_config", R"({"05": {"head_dim": 8}})");
  refused("gemma4_unified_text", "enable_moe_block", "true");
  refused("gpt_oss", "swiglu_limit", "10");
  refused("phi3", "lm_head_bias", "true");
  refused("phi3", "rope_scaling", R"({"type": "linear", "factor": 2})");
  refused("phi3", "rope_scaling",
          R"({"type": "longrope", "short_factor": [1], "long_factor": [2]})");
  refused("smollm3", "no_rope_layers", "[1, 0]");
  refused("olmo3", "hidden_act", R"("gelu")");
  CheckRefused(
      Read(R"({"model_type": "gemma4_text", "enable_moe_block": true})")
          .status(),
      {"num_experts is null"});
  CheckRefused(Read(R"({"model_type": "gemma4_text", "num_hidden_layers": 1,
      "per_layer_config": {"0": {"intermediate_size": 8}}})")
                   .status(),
               {"per_layer_config.0.intermediate_size is 8"});
  CheckRefused(Read(R"({"model_type": "gemma4_text", "rope_parameters":
      {"full_attention": {"rope_type": "yarn", "factor": 2}}})")
                   .status(),
               {R"(rope_parameters.full_attention.rope_type is "yarn")"});
  CheckRefused(Read(R"({"model_type": "qwen3_5_text", "num_hidden_layers": 1,
      "layer_types": ["sliding_attention"]})")
                   .status(),
               {"layer_types[0] is", "linear_attention"});
  CheckRefused(Read(R"({"model_type": "gemma3_text", "rope_parameters":
      {"sliding_attention": {"rope_type": "linear", "factor": 2}}})")
                   .status(),
               {R"(rope_parameters.sliding_attention.rope_type is "linear")"});
}

TEST_CASE("Gemma 3 is the same in the spellings of both versions") {
  const std::string start =
      R"({"model_type": "gemma3_text", "num_hidden_layers": 3, )";
  const std::string old = start + R"("sliding_window_pattern": 2,
      "rope_theta": 500, "rope_local_base_freq": 20,
      "rope_scaling": {"rope_type": "linear", "factor": 8}})";
  const std::string nested = start + R"("layer_types":
      ["sliding_attention", "full_attention", "sliding_attention"],
      "rope_parameters": {"sliding_attention": {"rope_theta": 20},
        "full_attention": {"rope_type": "linear", "factor": 8, "rope_theta": 500}}})";
  const ModelConfig config = Must(Read(old));
  CHECK(Resolved(config, "full_attention_layers").dump() == "[1]");
  for (const std::string& file : {old, nested, config.ToJson(DType::kF32)}) {
    CHECK(Must(Read(file)).Fields() == config.Fields());
    const ModelConfig changed = Must(Read(file, {{"rope_theta", "70"},
                                                 {"rope_local_base_freq", "7"},
                                                 {"rope_scaling", "null"}}));
    CHECK(Resolved(changed, "rope_theta") == 70);
    CHECK(Resolved(changed, "rope_local_base_freq") == 7);
    CHECK(Resolved(changed, "rope_scaling").at("rope_type") == "default");
  }
}

TEST_CASE("each family reads its own export as the same model") {
  for (const char* type : {"qwen3_5_text", "qwen3_5_moe_text", "gemma2",
                           "gemma4_text", "gemma4_unified_text", "gpt_oss",
                           "phi3", "smollm3", "olmo2", "olmo3"}) {
    CAPTURE(type);
    const ModelConfig config =
        Must(Read(absl::StrCat(R"({"model_type": ")", type, "\"}")));
    CHECK(config.warnings().empty());
    CHECK(Must(Read(config.ToJson(DType::kF32))).Fields() == config.Fields());
  }
  const ModelConfig gpt_oss = Must(Read(R"({"model_type": "gpt_oss"})"));
  CHECK(Resolved(gpt_oss, "rope_scaling").at("factor") == 32);
}

TEST_CASE("Gemma 4's global heads are the same in either spelling") {
  const std::string start = R"({"model_type": "gemma4_text",
      "num_hidden_layers": 12, "attention_k_eq_v": true, )";
  const std::string own = R"({"head_dim": 64, "num_key_value_heads": 2})";
  const ModelConfig listed = Must(Read(absl::StrCat(
      start, R"("per_layer_config": {"05": )", own, R"(, "11": )", own, "}}")));
  CHECK(Resolved(listed, "global_head_dim") == 64);
  CHECK(listed.Fields() == Must(Read(start + R"("global_head_dim": 64,
      "num_global_key_value_heads": 2})"))
                               .Fields());
}

TEST_CASE("scaling Qwen3.5 keeps the file's other rotary settings") {
  const ModelConfig config =
      Must(Read(R"({"model_type": "qwen3_5_text", "rope_parameters": {
          "rope_theta": 70, "partial_rotary_factor": 0.5, "mrope_section": [9]}})",
                {{"rope_scaling", R"({"rope_type": "yarn", "factor": 4})"}}));
  const io::Json out = io::Json::parse(config.ToJson(DType::kF32));
  CHECK(out.at("rope_theta") == 70);
  CHECK(out.at("partial_rotary_factor") == 0.5);
  for (const char* spelling : {"rope_scaling", "rope_parameters"}) {
    CHECK(out.at(spelling).at("factor") == 4);
    CHECK(out.at(spelling).at("mrope_section").dump() == "[9]");
  }
}

TEST_CASE("LongRoPE is exported as Phi's published configs have it") {
  const std::string scaling =
      R"({"long_factor":[3.0,4.0],"short_factor":[1.0,2.0],"type":"longrope"})";
  const ModelConfig config = Must(Read(R"({"model_type": "phi3", "head_dim": 4,
      "original_max_position_embeddings": 16, "max_position_embeddings": 256,
      "rope_scaling": )" + scaling + "}"));
  // It is the root of 1 + log(256 / 16) / log(16).
  CHECK(Resolved(config, "rope_scaling").at("attention_factor").get<double>() ==
        Catch::Approx(std::numbers::sqrt2));
  CHECK(config.positions() == 16);
  CHECK(config.counts_tokens());
  const std::string text = config.ToJson(DType::kF32);
  CHECK(io::Json::parse(text).at("rope_scaling") == io::Json::parse(scaling));
  CHECK(Must(Read(text)).Fields() == config.Fields());
}

}  // namespace
}  // namespace shardwright::hf
