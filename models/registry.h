#ifndef SHARDWRIGHT_MODELS_REGISTRY_H_
#define SHARDWRIGHT_MODELS_REGISTRY_H_

#include <vector>

#include "absl/status/status.h"
#include "shardwright/base/call_site.h"
#include "shardwright/models/family/family.h"

namespace shardwright {

// Adds a family for the life of the process. A name that is taken is refused.
// Thread-safe.
absl::Status RegisterModelFamily(ModelFamily family,
                                 CallSite site = CallSite::current());

// The built-in families, Llama first, and then those that were registered.
std::vector<const ModelFamily*> ModelFamilies();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_REGISTRY_H_
