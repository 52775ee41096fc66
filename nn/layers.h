// The common layers. Their parameters have PyTorch's names, layouts and default
// initial values.

#ifndef SHARDWRIGHT_NN_LAYERS_H_
#define SHARDWRIGHT_NN_LAYERS_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "shardwright/ir/tensor.h"
#include "shardwright/nn/init.h"
#include "shardwright/nn/module.h"

namespace shardwright::nn {

struct LinearOptions {
  bool bias = true;
  // Without it, weight and bias are uniform within 1 / sqrt(inputs). With it,
  // the bias starts at 0.
  std::optional<Init> init;
  // Stores the weight as [inputs, outputs], as GPT-2 does.
  bool transposed = false;
};

class Linear : public Module {
 public:
  Linear(Module* parent, std::string_view name, int64_t inputs, int64_t outputs,
         const LinearOptions& options = {});

  // [..., inputs] -> [..., outputs]
  Tensor operator()(Operand x) const;

 private:
  bool transposed_;
  Parameter weight_;  // [outputs, inputs], unless transposed.
  std::optional<Parameter> bias_;
};

struct EmbeddingOptions {
  Init init = Init::Normal(1);
  // Looking up this id teaches its row nothing.
  std::optional<int64_t> padding_id;
};

class Embedding : public Module {
 public:
  Embedding(Module* parent, std::string_view name, int64_t rows, int64_t width,
            const EmbeddingOptions& options = {});

  // i32[...] -> [..., width]
  Tensor operator()(Operand ids) const;

  // The table as a tied output layer: [..., width] -> [..., rows]
  Tensor Project(Operand x) const;

 private:
  Parameter weight_;
  std::optional<int64_t> padding_id_;
};

struct RmsNormOptions {
  double epsilon = 1e-6;
  // Scales by 1 + weight, with a weight that starts at 0, as Gemma does.
  bool zero_centered = false;
};

class RmsNorm : public Module {
 public:
  RmsNorm(Module* parent, std::string_view name, int64_t width,
          const RmsNormOptions& options);
  RmsNorm(Module* parent, std::string_view name, int64_t width,
          double epsilon = 1e-6)
      : RmsNorm(parent, name, width, RmsNormOptions{epsilon}) {}

  Tensor operator()(Operand x) const;

 private:
  Parameter weight_;
  RmsNormOptions options_;
};

class LayerNorm : public Module {
 public:
  LayerNorm(Module* parent, std::string_view name, int64_t width,
            double epsilon = 1e-5);

  Tensor operator()(Operand x) const;

 private:
  Parameter weight_;
  Parameter bias_;
  double epsilon_;
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_LAYERS_H_
