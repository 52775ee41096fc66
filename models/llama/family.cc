#include "shardwright/models/llama/family.h"

#include <memory>

#include "shardwright/models/llama/fields.h"

namespace shardwright {
namespace {

std::unique_ptr<nn::LanguageModel> BuildLlama(ModelFields& fields,
                                              int64_t length, nn::Row row) {
  nn::LlamaConfig c = ReadLlamaFields(fields);
  c.attention_bias = fields.Flag("attention_bias");
  c.mlp_bias = fields.Flag("mlp_bias");
  AcceptUnusedField(fields, "sliding_window");
  return std::make_unique<nn::Llama>(c, length, row);
}

}  // namespace

ModelFamily LlamaFamily() {
  return {"llama", BuildLlama, "LlamaForCausalLM", LlamaTensorNames()};
}

}  // namespace shardwright
