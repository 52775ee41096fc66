#include "shardwright/models/qwen3_moe/family.h"

#include <memory>
#include <string>
#include <vector>

#include "shardwright/models/llama/fields.h"

namespace shardwright {
namespace {

constexpr LlamaDefaults kQwen3MoeDefaults = {
    .vocab_size = 151936,
    .hidden_size = 2048,
    .intermediate_size = 6144,
    .num_hidden_layers = 24,
    .num_key_value_heads = 4,
    .rotary = {.max_position_embeddings = 32768}};

// Every decoder_sparse_step-th layer has experts, unless mlp_only_layers names
// it.
std::vector<int64_t> ReadSparseLayers(ModelFields& fields, int64_t layers) {
  const int64_t step = fields.Size("decoder_sparse_step", 1, kMaxInt);
  std::vector<int64_t> sparse;
  for (int64_t layer = step - 1; layer < layers; layer += step)
    sparse.push_back(layer);
  for (const JsonField& dense : fields.Get("mlp_only_layers").Items()) {
    if (dense.kind() != JsonField::Kind::kNumber)
      dense.Refuse("and must be a layer's index");
    std::erase(sparse, dense.Integer(0, kMaxInt).value_or(-1));
  }
  fields.Ignore("decoder_sparse_step");
  fields.Ignore("mlp_only_layers");
  fields.Record("sparse_layers", sparse);
  return sparse;
}

void AddExperts(ModelFields& fields, nn::DecoderConfig& decoder) {
  // transformers 5 writes the first name, and both versions read the second.
  fields.Alias("num_local_experts", "num_experts");
  const int64_t count = fields.Size("num_experts", 128, kMaxExpertCount);
  const nn::ExpertsOptions experts = {
      .experts = count,
      .per_token = fields.Size("num_experts_per_tok", 8, count),
      .init = decoder.init,
      .normalize = fields.Flag("norm_topk_prob"),
      .stacked = true};
  const int64_t hidden =
      fields.Size("moe_intermediate_size", 768, kMaxMlpWidth);
  for (const int64_t layer :
       ReadSparseLayers(fields, std::ssize(decoder.layers))) {
    decoder.layers[layer].experts = experts;
    decoder.layers[layer].mlp_hidden = hidden;
  }
}

std::unique_ptr<nn::LanguageModel> BuildQwen3Moe(ModelFields& fields,
                                                 int64_t length, nn::Row row) {
  nn::LlamaConfig c = ReadLlamaFields(fields, kQwen3MoeDefaults);
  c.qk_norm = true;
  c.attention_bias = fields.Flag("attention_bias");
  // Unlike in Qwen3, every layer has the window.
  c.sliding_window = ReadSwitchedWindow(fields);
  AcceptUnusedField(fields, "max_window_layers");
  AcceptUnusedField(fields, "layer_types");
  c.router_aux_loss_coef = ReadBalancingCoefficient(fields);
  nn::DecoderConfig decoder = nn::DecoderConfigOf(c);
  AddExperts(fields, decoder);
  return std::make_unique<nn::Decoder>(decoder, length, row);
}

}  // namespace

ModelFamily Qwen3MoeFamily() {
  const std::string gate = ".experts.{}.gate_proj.weight";
  const std::string up = ".experts.{}.up_proj.weight";
  const std::string down = ".experts.{}.down_proj.weight";
  TensorNames tensors = LlamaTensorNames();
  tensors.stacked = {{".experts.gate_proj.weight", gate},
                     {".experts.up_proj.weight", up},
                     {".experts.down_proj.weight", down}};
  // transformers 5 can store the experts as it holds them in memory.
  tensors.fused = {{".experts.gate_up_proj", {gate, up}},
                   {".experts.down_proj", {down}}};
  return {"qwen3_moe", BuildQwen3Moe, "Qwen3MoeForCausalLM", tensors};
}

}  // namespace shardwright
