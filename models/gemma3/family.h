#ifndef SHARDWRIGHT_MODELS_GEMMA3_FAMILY_H_
#define SHARDWRIGHT_MODELS_GEMMA3_FAMILY_H_

#include "shardwright/models/family/family.h"

namespace shardwright {

// The text model of Gemma 3, which alternates local and global attention.
ModelFamily Gemma3Family();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_GEMMA3_FAMILY_H_
