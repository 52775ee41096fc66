#ifndef SHARDWRIGHT_MODELS_MIXTRAL_FAMILY_H_
#define SHARDWRIGHT_MODELS_MIXTRAL_FAMILY_H_

#include "shardwright/models/family/family.h"

namespace shardwright {

// Mixtral is a Mistral in which every MLP is a mixture of experts.
ModelFamily MixtralFamily();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_MIXTRAL_FAMILY_H_
