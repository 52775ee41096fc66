#ifndef SHARDWRIGHT_MODELS_GEMMA4_ATTENTION_FIELDS_H_
#define SHARDWRIGHT_MODELS_GEMMA4_ATTENTION_FIELDS_H_

#include "shardwright/models/family/model_fields.h"
#include "shardwright/nn/decoder.h"

namespace shardwright {

// Reads the heads, the rotary settings and the sharing of keys and values into
// the layers of `decoder`. Its global layers are those without a window.
void ReadGemma4Attention(ModelFields& fields, nn::DecoderConfig& decoder);

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_GEMMA4_ATTENTION_FIELDS_H_
