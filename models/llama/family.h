#ifndef SHARDWRIGHT_MODELS_LLAMA_FAMILY_H_
#define SHARDWRIGHT_MODELS_LLAMA_FAMILY_H_

#include "shardwright/models/family/family.h"

namespace shardwright {

// Llama 2 and 3, and models of their design, such as SmolLM2.
ModelFamily LlamaFamily();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_LLAMA_FAMILY_H_
