#ifndef SHARDWRIGHT_MODELS_OLMO_FAMILY_H_
#define SHARDWRIGHT_MODELS_OLMO_FAMILY_H_

#include "shardwright/models/family/family.h"

namespace shardwright {

// OLMo 2, which normalizes the results of attention and of the MLP, and not
// their inputs.
ModelFamily Olmo2Family();

// OLMo 3 is an OLMo 2 in which most layers have a window.
ModelFamily Olmo3Family();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_OLMO_FAMILY_H_
