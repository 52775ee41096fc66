#include "shardwright/models/mistral/family.h"

#include <memory>

#include "shardwright/models/llama/fields.h"

namespace shardwright {
namespace {

std::unique_ptr<nn::LanguageModel> BuildMistral(ModelFields& fields,
                                                int64_t length, nn::Row row) {
  nn::LlamaConfig c =
      ReadLlamaFields(fields, {.intermediate_size = 14336,
                               .num_key_value_heads = 8,
                               .rotary = {.max_position_embeddings = 131072}});
  c.sliding_window = fields.OptionalInteger("sliding_window", 1, kMaxInt, 4096);
  fields.Require("layer_types", nullptr);
  return std::make_unique<nn::Llama>(c, length, row);
}

}  // namespace

ModelFamily MistralFamily() {
  TensorNames tensors = LlamaTensorNames();
  tensors.wrapper = {"mistral3", "Mistral3ForConditionalGeneration",
                     /*tied=*/true};
  return {"mistral", BuildMistral, "MistralForCausalLM", tensors};
}

}  // namespace shardwright
