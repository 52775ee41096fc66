#ifndef SHARDWRIGHT_MODELS_QWEN2_FAMILY_H_
#define SHARDWRIGHT_MODELS_QWEN2_FAMILY_H_

#include "shardwright/models/family/family.h"

namespace shardwright {

// Qwen2 and Qwen2.5 are Llamas with biases on queries, keys and values.
ModelFamily Qwen2Family();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_QWEN2_FAMILY_H_
