#ifndef SHARDWRIGHT_MODELS_MISTRAL_FAMILY_H_
#define SHARDWRIGHT_MODELS_MISTRAL_FAMILY_H_

#include "shardwright/models/family/family.h"

namespace shardwright {

// Mistral is a Llama with a sliding window in every layer.
ModelFamily MistralFamily();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_MISTRAL_FAMILY_H_
