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

// The names of an adapter's two matrices, after its layer's path and a dot.
inline constexpr std::string_view kLoraA = "lora_A.weight";  // [rank, inputs]
inline constexpr std::string_view kLoraB = "lora_B.weight";  // [outputs, rank]

class Linear : public Module {
 public:
  Linear(Module* parent, std::string_view name, int64_t inputs, int64_t outputs,
         const LinearOptions& options = {});

  // [..., inputs] -> [..., outputs]
  Tensor operator()(Operand x) const;

  // Adds scale * B A dropout(x) to the output, with B at zero at first. A
  // layer that has an adapter keeps that one. AddLora converts a whole model.
  void AddAdapter(int64_t rank, double scale, double dropout);
  bool has_adapter() const { return adapter_.has_value(); }

  const Parameter& weight() const { return weight_; }
  bool transposed() const { return transposed_; }

 private:
  struct Adapter {
    Adapter(Linear* layer, int64_t rank, double scale, double dropout);

    Parameter a;
    Parameter b;
    double scale;
    double dropout;
  };

  int64_t inputs() const { return weight_.shape()[transposed_ ? 0 : 1]; }
  int64_t outputs() const { return weight_.shape()[transposed_ ? 1 : 0]; }

  bool transposed_;
  Parameter weight_;  // [outputs, inputs], unless transposed.
  std::optional<Parameter> bias_;
  std::optional<Adapter> adapter_;
};

// While one lives, the layers that this thread calls leave out their adapters.
// That gives the base model's results from the same weights:
//
//   const Tensor tuned = network.Logits(tokens);
//   const nn::WithoutAdapters off;
//   const Tensor base = network.Logits(tokens);
class [[nodiscard]] WithoutAdapters {
 public:
  WithoutAdapters();
  WithoutAdapters(const WithoutAdapters&) = delete;
  WithoutAdapters& operator=(const WithoutAdapters&) = delete;
  ~WithoutAdapters();

 private:
  bool were_off_;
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
