#include "shardwright/models/mixtral/family.h"

#include <memory>

#include "shardwright/models/llama/fields.h"

namespace shardwright {
namespace {

std::unique_ptr<nn::LanguageModel> BuildMixtral(ModelFields& fields,
                                                int64_t length, nn::Row row) {
  nn::LlamaConfig c = ReadLlamaFields(fields, {.intermediate_size = 14336,
                                               .num_key_value_heads = 8,
                                               .rms_norm_eps = 1e-5,
                                               .rotary = {1e6, 131072}});
  c.sliding_window = fields.OptionalInteger("sliding_window", 1, kMaxInt);
  fields.Alias("num_experts", "num_local_experts");
  c.num_local_experts = fields.Size("num_local_experts", 8, kMaxExpertCount);
  c.num_experts_per_tok =
      fields.Size("num_experts_per_tok", 2, c.num_local_experts);
  fields.Require("router_jitter_noise", 0.0);
  c.router_aux_loss_coef = ReadBalancingCoefficient(fields);
  return std::make_unique<nn::Llama>(c, length, row);
}

}  // namespace

ModelFamily MixtralFamily() {
  TensorNames tensors = LlamaTensorNames();
  // transformers 5 can store the experts as it holds them in memory.
  tensors.renames = {{".mlp.", ".block_sparse_moe."}};
  tensors.fused = {{".experts.gate_up_proj",
                    {".experts.{}.w1.weight", ".experts.{}.w3.weight"}},
                   {".experts.down_proj", {".experts.{}.w2.weight"}}};
  return {"mixtral", BuildMixtral, "MixtralForCausalLM", tensors};
}

}  // namespace shardwright
