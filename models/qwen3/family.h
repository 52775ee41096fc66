#ifndef SHARDWRIGHT_MODELS_QWEN3_FAMILY_H_
#define SHARDWRIGHT_MODELS_QWEN3_FAMILY_H_

#include "shardwright/models/family/family.h"

namespace shardwright {

// Qwen3 is a Llama with norms on each head of queries and keys.
ModelFamily Qwen3Family();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_QWEN3_FAMILY_H_
