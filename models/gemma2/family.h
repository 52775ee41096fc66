#ifndef SHARDWRIGHT_MODELS_GEMMA2_FAMILY_H_
#define SHARDWRIGHT_MODELS_GEMMA2_FAMILY_H_

#include "shardwright/models/family/family.h"

namespace shardwright {

// Gemma 2, which alternates local and global attention, and caps its logits.
ModelFamily Gemma2Family();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_GEMMA2_FAMILY_H_
