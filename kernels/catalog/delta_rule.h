#ifndef SHARDWRIGHT_KERNELS_CATALOG_DELTA_RULE_H_
#define SHARDWRIGHT_KERNELS_CATALOG_DELTA_RULE_H_

#include "shardwright/kernels/catalog/catalog.h"

namespace shardwright::catalog {

// For delta_rule or its gradient. The operands' type alone decides.
KernelChoice ChooseDeltaRule(const Signature& s, bool backward,
                             const Target& target);

}  // namespace shardwright::catalog

#endif  // SHARDWRIGHT_KERNELS_CATALOG_DELTA_RULE_H_
