#ifndef SHARDWRIGHT_KERNELS_CPU_SIMD_UPDATE_LOOPS_H_
#define SHARDWRIGHT_KERNELS_CPU_SIMD_UPDATE_LOOPS_H_

#include <array>
#include <cstdint>

#include "shardwright/ir/rounding.h"
#include "shardwright/kernels/cpu/simd/floats.h"

namespace shardwright::cpu {

// The optimizers' loops, compiled for this processor. Each reads and writes its
// tensors once.
struct UpdateLoops {
  static const UpdateLoops& Get();

  // A tensor that is overwritten. It is fp32, or bf16 that is rounded with
  // `draws`.
  struct State {
    Floats values;
    rounding::Draws draws;
  };

  // The factors that every optimizer has. It works on the gradient
  // g * gradient_scale + w * penalty, and starts from w * weight_kept.
  struct Step {
    float rate = 0;
    float gradient_scale = 0;
    float penalty = 0;
    float weight_kept = 1;
  };

  // `count` elements of one parameter. The slots have one type, and the draws
  // of all its tensors begin at the same element.
  struct Run {
    State weight;
    std::array<State, 2> slots;
    Floats copy;  // Of the new weight, rounded to nearest. It may be null.
    float* gradient = nullptr;
    int64_t count = 0;
    Step step;
  };

  struct AdamFactors {
    float m_gain = 0;  // 1 - beta1
    float beta2 = 0;
    float v_gain = 0;        // 1 - beta2
    float v_correction = 0;  // 1 / sqrt(1 - beta2^count)
    float epsilon = 0;
  };

  void (*sgd)(const Run& run);
  void (*sgd_momentum)(const Run& run, float momentum);
  void (*adagrad)(const Run& run, float epsilon);
  // The gains are 1 - beta1 and 1 - beta2.
  void (*lion)(const Run& run, float sign_gain, float m_gain);
  void (*adam)(const Run& run, AdamFactors factors);
  // Writes x over bf16 state.
  void (*round_into)(const State& state, float* x, int64_t count);
};

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_SIMD_UPDATE_LOOPS_H_
