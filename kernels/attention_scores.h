// What attention's cap and sinks mean, for the kernels of every device.
// ir/ops/attention.cc has the contract.

#ifndef SHARDWRIGHT_KERNELS_ATTENTION_SCORES_H_
#define SHARDWRIGHT_KERNELS_ATTENTION_SCORES_H_

#include <cmath>
#include <cstdint>

#include "shardwright/base/host_device.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright {

class AttentionScores {
 public:
  // For attention, attention_grad or cached_attention.
  explicit AttentionScores(const KernelCall& call)
      : cap_(static_cast<float>(call.attributes.Float("softcap"))),
        sinks_(call.attributes.Bool("sinks") ? call.inputs[3].As<float>()
                                             : nullptr) {}

  // It is 0 if the scores have no cap.
  SW_HOST_DEVICE float cap() const { return cap_; }

  SW_HOST_DEVICE float Capped(float score) const {
    return cap_ == 0 ? score : cap_ * tanhf(score / cap_);
  }
  // The slope of Capped, from its result.
  SW_HOST_DEVICE float SlopeAt(float capped) const {
    return cap_ == 0 ? 1 : 1 - ((capped / cap_) * (capped / cap_));
  }

  struct Softmax {
    float lse;
    float share;  // The probability that is left to the keys.
  };
  // Adds the sink of a head, if there is one, to a softmax over keys alone. It
  // reads an operand, so only a running kernel may call it.
  SW_HOST_DEVICE Softmax WithSink(int64_t head, float lse) const {
    if (sinks_ == nullptr) return {lse, 1};
    const float sink = sinks_[head];
    const float peak = fmaxf(lse, sink);
    const float keys = expf(lse - peak);
    const float all = keys + expf(sink - peak);
    return {peak + logf(all), keys / all};
  }

 private:
  float cap_;
  const float* sinks_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_KERNELS_ATTENTION_SCORES_H_
