#include "shardwright/models/qwen3/family.h"

#include <memory>

#include "shardwright/models/llama/fields.h"

namespace shardwright {
namespace {

std::unique_ptr<nn::LanguageModel> BuildQwen3(ModelFields& fields,
                                              int64_t length, nn::Row row) {
  nn::LlamaConfig c =
      ReadLlamaFields(fields, {.vocab_size = 151936,
                               .intermediate_size = 22016,
                               .num_key_value_heads = 32,
                               .head_dim = 128,
                               .rotary = {.max_position_embeddings = 32768}});
  c.qk_norm = true;
  c.attention_bias = fields.Flag("attention_bias");
  ReadWindowedLayers(fields, c);
  return std::make_unique<nn::Llama>(c, length, row);
}

}  // namespace

ModelFamily Qwen3Family() {
  return {"qwen3", BuildQwen3, "Qwen3ForCausalLM", LlamaTensorNames()};
}

}  // namespace shardwright
