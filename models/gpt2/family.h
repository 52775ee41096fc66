#ifndef SHARDWRIGHT_MODELS_GPT2_FAMILY_H_
#define SHARDWRIGHT_MODELS_GPT2_FAMILY_H_

#include "shardwright/models/family/family.h"

namespace shardwright {

// GPT-2, with learned positions, layer norms and transposed weights.
ModelFamily Gpt2Family();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_GPT2_FAMILY_H_
