#include "shardwright/models/qwen2/family.h"

#include <memory>

#include "shardwright/models/llama/fields.h"

namespace shardwright {
namespace {

std::unique_ptr<nn::LanguageModel> BuildQwen2(ModelFields& fields,
                                              int64_t length, nn::Row row) {
  nn::LlamaConfig c =
      ReadLlamaFields(fields, {.vocab_size = 151936,
                               .intermediate_size = 22016,
                               .num_key_value_heads = 32,
                               .rotary = {.max_position_embeddings = 32768}});
  c.qkv_bias = true;
  ReadWindowedLayers(fields, c);
  AcceptUnusedField(fields, "use_mrope");
  AcceptUnusedField(fields, "dual_chunk_attention_config");
  return std::make_unique<nn::Llama>(c, length, row);
}

}  // namespace

ModelFamily Qwen2Family() {
  return {"qwen2", BuildQwen2, "Qwen2ForCausalLM", LlamaTensorNames()};
}

}  // namespace shardwright
