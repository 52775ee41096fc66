#include "shardwright/app/config/adapter_keys.h"

#include <string>
#include <string_view>
#include <variant>

#include "shardwright/app/config/key_values.h"
#include "shardwright/nn/lora.h"

namespace shardwright::config {
namespace {

Codec<nn::LoraTargets> PatternOrNames() {
  return {[](const Node& node) -> absl::StatusOr<nn::LoraTargets> {
            if (node.kind == Node::Kind::kScalar) return node.text;
            if (node.kind == Node::Kind::kList && !node.children.empty())
              return ListOf(Text()).read(node);
            return Mismatch(node,
                            "all-linear, a regular expression, or a list such "
                            "as [q_proj, v_proj]");
          },
          [](const nn::LoraTargets& targets) {
            const auto* pattern = std::get_if<std::string>(&targets);
            if (pattern == nullptr)
              return ListOf(Text()).write(std::get<1>(targets));
            return *pattern == nn::kAllLinear ? *pattern : Quote(*pattern);
          }};
}

constexpr std::string_view kNoAdapter = "lora.rank is 0";
bool HasNoAdapter(const Config& c) { return c.lora.rank == 0; }

}  // namespace

std::vector<BasicKey<Config>> LoraKeys() {
  return {
      Row("lora.rank", SW_MEMBER(Config, lora.rank), Integer<int64_t>(0),
          "Above 0, the model is frozen and adapters of this rank train.")
          .IfChanged(OnChange::kRefuse)
          .key(),
      Row("lora.alpha", SW_MEMBER(Config, lora.alpha), OrAuto(PositiveReal()),
          "An adapter's output is scaled by alpha / rank. `auto` is the rank.")
          .IfChanged(OnChange::kRefuse)
          .UnusedIf(HasNoAdapter, kNoAdapter)
          .key(),
      Row("lora.dropout", SW_MEMBER(Config, lora.dropout),
          RealThat([](double x) { return x >= 0 && x < 1; },
                   "at least 0 and below 1"),
          "The rate of dropout on each adapter's input.")
          .UnusedIf(HasNoAdapter, kNoAdapter)
          .key(),
      Row("lora.targets", SW_MEMBER(Config, lora.targets), PatternOrNames(),
          "The layers to adapt: a list of the ends of their paths, or a "
          "regular "
          "expression for a whole path. `all-linear` leaves out the head, "
          "experts and routers.")
          .IfChanged(OnChange::kRefuse)
          .UnusedIf(HasNoAdapter, kNoAdapter)
          .key(),
      Row("lora.rslora", SW_MEMBER(Config, lora.rslora), Boolean(),
          "Whether the scale is alpha / sqrt(rank).")
          .IfChanged(OnChange::kRefuse)
          .UnusedIf(HasNoAdapter, kNoAdapter)
          .key(),
  };
}

}  // namespace shardwright::config
