#ifndef SHARDWRIGHT_KERNELS_UPDATE_RULES_H_
#define SHARDWRIGHT_KERNELS_UPDATE_RULES_H_

#include <string_view>

namespace shardwright {

// Whether an optimizer's op shrinks the weight, where the others add its decay
// to the gradient.
inline bool DecouplesDecay(std::string_view op) {
  return op == "adamw" || op == "lion";
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_KERNELS_UPDATE_RULES_H_
