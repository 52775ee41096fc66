#ifndef SHARDWRIGHT_MODELS_SMOLLM3_FAMILY_H_
#define SHARDWRIGHT_MODELS_SMOLLM3_FAMILY_H_

#include "shardwright/models/family/family.h"

namespace shardwright {

// SmolLM3 is a Llama in which some layers have no positions.
ModelFamily SmolLm3Family();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_SMOLLM3_FAMILY_H_
