#include <algorithm>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "shardwright/ir/fp8.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/passes/fp8/fp8.h"
#include "shardwright/passes/fusion/fuser.h"
#include "shardwright/passes/rewrite/activations.h"

namespace shardwright {
namespace {

class Fp8Caster {
 public:
  explicit Fp8Caster(Graph& graph)
      : graph_(graph), activations_(graph), fuser_(graph) {}

  absl::StatusOr<bool> Run() {
    for (const Node& node : graph_.nodes()) {
      if (const auto form = AsFp8Matmul(node)) NoteLayouts(node, *form);
    }
    for (const Node& node : graph_.nodes()) {
      if (const auto form = AsFp8Matmul(node)) {
        Emit(node, *form);
      } else {
        fuser_.Copy(node);
      }
    }
    return fuser_.Finish();
  }

 private:
  // A matmul's use of an operand. matmul_fp8 sums along the rows of both.
  struct Factor {
    ValueId value;
    DType format;
    bool transposed;
  };

  // One to_fp8, which stands before the first matmul that needs it.
  struct SharedCast {
    fp8::CastForm form{.straight = false};
    std::vector<Tensor> results;
  };

  static Factor Left(const Node& node, const MatmulForm& form) {
    return {node.inputs[form.a()], *form.a_format, form.transpose_a};
  }
  static Factor Right(const Node& node, const MatmulForm& form, int part) {
    return {node.inputs[form.b(part)], *form.b_format, !form.transpose_b};
  }

  // Whether the backward pass has the value in 16 bits in any case. Saving it
  // in fp8 as well would take more memory.
  bool IsKeptAnyway(ValueId value) const {
    return activations_.weight(value) != nullptr ||
           std::ranges::any_of(fuser_.Readers(value), [&](int position) {
             const Node& reader = graph_.nodes()[position];
             return reader.metadata.phase != Phase::kForward &&
                    !AsFp8Matmul(reader);
           });
  }

  SharedCast& CastFor(const Node& node, const Factor& factor) {
    const bool is_second =
        node.metadata.phase != Phase::kForward && IsKeptAnyway(factor.value);
    return casts_[{fuser_.Root(factor.value), graph_.type(factor.value).dim(0),
                   factor.format, is_second}];
  }

  void NoteLayouts(const Node& node, const MatmulForm& form) {
    const auto note = [&](const Factor& factor) {
      fp8::CastForm& cast = CastFor(node, factor).form;
      cast.format = factor.format;
      (factor.transposed ? cast.transposed : cast.straight) = true;
    };
    note(Left(node, form));
    for (int part = 0; part < form.parts; ++part) note(Right(node, form, part));
  }

  // Returns the factor in fp8, and its scale.
  std::pair<Tensor, Tensor> InFp8(const Node& node, const Factor& factor) {
    SharedCast& cast = CastFor(node, factor);
    Tensor& scale = scales_[{fuser_.Root(factor.value), factor.format}];
    if (cast.results.empty()) {
      const Tensor wide = fuser_[factor.value];
      if (!scale.valid())
        scale = Apply(fp8::kScaleOp, wide, {}, cast.form.ScaleAttributes());
      cast.results = fuser_.builder().Add(fp8::kCastOp, {wide, scale},
                                          cast.form.CastAttributes());
      // After a failure there are none, and the builder keeps the error.
      cast.results.resize(cast.form.layouts());
    }
    return {factor.transposed ? cast.results.back() : cast.results.front(),
            scale};
  }

  void Emit(const Node& node, const MatmulForm& form) {
    fuser_.At(node);
    std::string_view op = fp8::kMatmulOp;
    if (form.addend)
      op = form.in_place ? fp8::kMatmulAddOp : fp8::kMatmulPlusOp;
    for (int part = 0; part < form.parts; ++part) {
      // The weight comes first, as its first reader begins its block's segment.
      const auto [b, b_scale] = InFp8(node, Right(node, form, part));
      const auto [a, a_scale] = InFp8(node, Left(node, form));
      std::vector<Tensor> inputs = {a, b, a_scale, b_scale};
      if (form.addend) inputs.insert(inputs.begin(), fuser_[node.inputs[0]]);
      if (form.bias) inputs.push_back(fuser_[node.inputs[form.bias_of(part)]]);
      const ValueId result = node.outputs[part];
      fuser_.Emit(op, inputs, {{"bias", form.bias}}, {result},
                  {graph_.type(result)});
    }
    if (!form.activation.empty()) {
      fuser_.Emit(form.activation, {fuser_[node.outputs[0]]}, {},
                  {node.outputs[1]});
    }
  }

  const Graph& graph_;
  Activations activations_;
  Fuser fuser_;
  // By the value, its rows, the format, and whether it is cast a second time.
  std::map<std::tuple<ValueId, int64_t, DType, bool>, SharedCast> casts_;
  std::map<std::pair<ValueId, DType>, Tensor> scales_;
};

absl::StatusOr<bool> RunCastToFp8(Graph& graph,
                                  const PassContext& /*context*/) {
  if (std::ranges::none_of(graph.nodes(), [](const Node& node) {
        return AsFp8Matmul(node).has_value();
      })) {
    return false;
  }
  return Fp8Caster(graph).Run();
}

}  // namespace

Pass CastToFp8() { return {"cast_to_fp8", RunCastToFp8}; }

}  // namespace shardwright
