#ifndef SHARDWRIGHT_MODELS_PHI3_FAMILY_H_
#define SHARDWRIGHT_MODELS_PHI3_FAMILY_H_

#include "shardwright/models/family/family.h"

namespace shardwright {

// Phi-3, Phi-3.5 and Phi-4, which store their projections joined.
ModelFamily Phi3Family();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_PHI3_FAMILY_H_
