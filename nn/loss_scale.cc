#include "shardwright/nn/loss_scale.h"

#include <algorithm>

namespace shardwright::nn {

std::optional<LossScale::State> LossScale::After(State state,
                                                 bool overflowed) const {
  if (!overflowed) {
    const bool doubles =
        state.clean_steps > 0 && state.clean_steps % window == 0;
    if (doubles) state.scale = std::min(2 * state.scale, kMax);
    if (doubles || consecutive_hysteresis) state.hysteresis = hysteresis;
    ++state.clean_steps;
    return state;
  }
  state.clean_steps = 0;
  if (state.hysteresis > 1) {
    --state.hysteresis;
  } else if (state.scale > min) {
    state.scale = std::max(state.scale / 2, min);
  } else {
    return std::nullopt;
  }
  return state;
}

}  // namespace shardwright::nn
