#include "shardwright/nn/layers.h"

#include <utility>

#include "shardwright/ir/functions.h"

namespace shardwright::nn {
namespace {

// A model is const while it is traced, and several threads may trace it.
thread_local bool adapters_are_off = false;

}  // namespace

Linear::Linear(Module* parent, std::string_view name, int64_t inputs,
               int64_t outputs, const LinearOptions& options)
    : Module(parent, name),
      transposed_(options.transposed),
      weight_(this, "weight",
              transposed_ ? Shape{inputs, outputs} : Shape{outputs, inputs},
              options.init.value_or(Init::FanIn(inputs))) {
  if (options.bias) {
    bias_.emplace(this, "bias", Shape{outputs},
                  options.init ? Init::Constant(0) : Init::FanIn(inputs));
  }
}

Tensor Linear::operator()(Operand x) const {
  const Scope scope = Enter(x);
  Tensor y = Matmul(x, weight_.In(x), {.transpose_b = !transposed_});
  if (bias_) y = x.With(y) + bias_->In(x);
  if (!adapter_ || adapters_are_off) return y;

  const Operand kept =
      x.With(adapter_->dropout == 0 ? x : Dropout(x, adapter_->dropout));
  // The scale goes on the narrowest tensor, and the base product comes first so
  // that the last matmul can add into it.
  Tensor low = Matmul(kept, adapter_->a.In(x), {.transpose_b = true});
  if (adapter_->scale != 1) low = x.With(low) * adapter_->scale;
  return x.With(y) +
         Matmul(x.With(low), adapter_->b.In(x), {.transpose_b = true});
}

Linear::Adapter::Adapter(Linear* layer, int64_t rank, double scale,
                         double dropout)
    : a(layer, kLoraA, {rank, layer->inputs()}, Init::FanIn(layer->inputs())),
      b(layer, kLoraB, {layer->outputs(), rank}, Init::Constant(0)),
      scale(scale),
      dropout(dropout) {}

void Linear::AddAdapter(int64_t rank, double scale, double dropout) {
  if (!adapter_) adapter_.emplace(this, rank, scale, dropout);
}

WithoutAdapters::WithoutAdapters()
    : were_off_(std::exchange(adapters_are_off, true)) {}

WithoutAdapters::~WithoutAdapters() { adapters_are_off = were_off_; }

Embedding::Embedding(Module* parent, std::string_view name, int64_t rows,
                     int64_t width, const EmbeddingOptions& options)
    : Module(parent, name),
      weight_(this, "weight", {rows, width}, options.init),
      padding_id_(options.padding_id) {}

Tensor Embedding::operator()(Operand ids) const {
  const Scope scope = Enter(ids);
  return shardwright::Embedding(ids.With(weight_.In(ids)), ids, padding_id_);
}

Tensor Embedding::Project(Operand x) const {
  const Scope scope = Enter(x);
  return Matmul(x, weight_.In(x), {.transpose_b = true});
}

RmsNorm::RmsNorm(Module* parent, std::string_view name, int64_t width,
                 const RmsNormOptions& options)
    : Module(parent, name),
      weight_(this, "weight", {width},
              Init::Constant(options.zero_centered ? 0 : 1)),
      options_(options) {}

Tensor RmsNorm::operator()(Operand x) const {
  const Scope scope = Enter(x);
  const Tensor weight = weight_.In(x);
  return shardwright::RmsNorm(
      x, options_.zero_centered ? x.With(weight) + 1.0 : weight,
      options_.epsilon);
}

LayerNorm::LayerNorm(Module* parent, std::string_view name, int64_t width,
                     double epsilon)
    : Module(parent, name),
      weight_(this, "weight", {width}, Init::Constant(1)),
      bias_(this, "bias", {width}, Init::Constant(0)),
      epsilon_(epsilon) {}

Tensor LayerNorm::operator()(Operand x) const {
  const Scope scope = Enter(x);
  return shardwright::LayerNorm(x, weight_.In(x), bias_.In(x), epsilon_);
}

}  // namespace shardwright::nn
