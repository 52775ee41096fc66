#ifndef SHARDWRIGHT_MODELS_GEMMA4_FAMILY_H_
#define SHARDWRIGHT_MODELS_GEMMA4_FAMILY_H_

#include "shardwright/models/family/family.h"

namespace shardwright {

// The text model of Gemma 4. Its sizes differ in whether they have per-layer
// embeddings, layers that share keys and values, and experts.
ModelFamily Gemma4Family();

// The text model of Gemma 4's unified form, which has no per-layer embeddings
// and no experts.
ModelFamily Gemma4UnifiedFamily();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_GEMMA4_FAMILY_H_
