#ifndef SHARDWRIGHT_MODELS_QWEN3_5_FAMILY_H_
#define SHARDWRIGHT_MODELS_QWEN3_5_FAMILY_H_

#include "shardwright/models/family/family.h"

namespace shardwright {

// The text model of Qwen3.5, and of its successors with the same model_type.
// Most of its layers have Gated DeltaNet in place of attention.
ModelFamily Qwen35Family();

// The same with a mixture of experts, and a shared expert, in every layer.
ModelFamily Qwen35MoeFamily();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_QWEN3_5_FAMILY_H_
