#include "shardwright/ir/node_views.h"

namespace shardwright {

std::optional<ParameterView> AsParameter(const Node& node) {
  if (!node.Is(OpCode::kParameter)) return std::nullopt;
  const Attributes& a = node.attributes;
  return ParameterView{a.String("name"), a.String("block"), a.Bool("trainable"),
                       node.outputs[0]};
}

WeightSplit SplitOf(const Node& parameter) {
  const Attributes& a = parameter.attributes;
  return {RankGroup::Parse(a.String("split")).value_or(RankGroup()),
          static_cast<int8_t>(a.Int("split_axis")),
          static_cast<int16_t>(a.Int("split_runs"))};
}

std::optional<StateView> AsState(const Node& node) {
  if (!node.Is(OpCode::kState)) return std::nullopt;
  const Attributes& a = node.attributes;
  return StateView{a.String("name"),
                   a.String("slot"),
                   a.String("block"),
                   a.Ints("shape"),
                   ParseTier(a.String("tier")).value_or(Tier::kDevice),
                   node.outputs[0]};
}

std::optional<GradientView> AsGradient(const Node& node) {
  if (!node.Is(OpCode::kGradient)) return std::nullopt;
  return GradientView{node.attributes.String("name"), node.inputs[0]};
}

std::optional<GradientView> AsUpdateGradient(const Node& node) {
  if (!node.Is(OpCode::kGradientOf)) return std::nullopt;
  return GradientView{node.attributes.String("name"), node.outputs[0]};
}

std::optional<MatmulForm> AsMatmul(const Node& node) {
  if (!node.Is(OpCode::kMatmul)) return std::nullopt;
  return MatmulForm::Of(node.attributes, node.inputs.size());
}

std::optional<MatmulForm> AsFp8Matmul(const Node& node) {
  std::optional<MatmulForm> form = AsMatmul(node);
  if (form && !(form->a_format && form->b_format)) form.reset();
  return form;
}

int64_t ViewOffset(const Node& node) {
  return node.Is(OpCode::kView) ? node.attributes.Int("offset") : 0;
}

}  // namespace shardwright
