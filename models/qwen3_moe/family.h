#ifndef SHARDWRIGHT_MODELS_QWEN3_MOE_FAMILY_H_
#define SHARDWRIGHT_MODELS_QWEN3_MOE_FAMILY_H_

#include "shardwright/models/family/family.h"

namespace shardwright {

// Qwen3-MoE is a Qwen3 in which some or all MLPs are mixtures of experts.
ModelFamily Qwen3MoeFamily();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_QWEN3_MOE_FAMILY_H_
