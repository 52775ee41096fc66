#include "shardwright/nn/lora.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <memory>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "pcre2.h"
#include "shardwright/base/status.h"
#include "shardwright/nn/experts.h"

namespace shardwright::nn {
namespace {

// Anything with weights that a target may name.
struct Layer {
  std::string path;
  Linear* linear = nullptr;  // It is null if the layer takes no adapter.
  bool is_of_experts = false;
};

using Matcher = std::function<absl::StatusOr<bool>(const std::string& path)>;

std::string_view LastName(std::string_view path) {
  return path.substr(path.rfind('.') + 1);
}

// Collects the linear layers by the names of their weights, and the names of
// all that belongs to experts.
void Collect(Module& module, std::map<std::string, Linear*>& linears,
             std::set<std::string>& of_experts) {
  if (dynamic_cast<MixtureOfExperts*>(&module) != nullptr) {
    for (const Parameter* parameter : module.parameters())
      of_experts.insert(parameter->name());
    return;
  }
  if (auto* linear = dynamic_cast<Linear*>(&module))
    linears[linear->weight().name()] = linear;
  for (Module* child : module.children()) Collect(*child, linears, of_experts);
}

std::vector<Layer> LayersOf(Module& model) {
  constexpr std::string_view kWeight = ".weight";
  std::map<std::string, Linear*> linears;
  std::set<std::string> of_experts;
  Collect(model, linears, of_experts);
  std::vector<Layer> layers;
  for (const Parameter* parameter : model.parameters()) {
    const std::string& name = parameter->name();
    if (const auto linear = linears.find(name); linear != linears.end()) {
      layers.push_back({linear->second->path(), linear->second});
    } else if (name.ends_with(kWeight) && !IsAdapterParameter(name)) {
      layers.push_back({name.substr(0, name.size() - kWeight.size()), nullptr,
                        of_experts.contains(name)});
    }
  }
  return layers;
}

std::string RegexMessage(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

absl::StatusOr<Matcher> RegexMatcher(const std::string& pattern) {
  int error = 0;
  size_t offset = 0;
  const std::shared_ptr<pcre2_code> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()),
                    pattern.size(), PCRE2_ANCHORED | PCRE2_ENDANCHORED, &error,
                    &offset, nullptr),
      pcre2_code_free);
  if (code == nullptr) {
    return Invalid("is '", pattern,
                   "', which is no regular expression: ", RegexMessage(error));
  }
  return Matcher([=](const std::string& path) -> absl::StatusOr<bool> {
    const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    const int result =
        pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(path.data()),
                    path.size(), 0, 0, match.get(), nullptr);
    if (result >= PCRE2_ERROR_NOMATCH) return result >= 0;
    return Invalid("is '", pattern,
                   "', which cannot be matched: ", RegexMessage(result));
  });
}

// Adds the layers that one target names to `chosen`.
absl::Status Choose(const std::vector<Layer>& layers, const std::string& target,
                    const Matcher& matches, std::string_view hint,
                    std::set<const Linear*>& chosen) {
  bool found = false;
  std::set<std::string_view> names;
  for (const Layer& layer : layers) {
    if (layer.linear != nullptr) names.insert(LastName(layer.path));
    SW_ASSIGN_OR_RETURN(const bool is_named, matches(layer.path));
    if (!is_named) continue;
    if (layer.linear == nullptr) {
      return Invalid("has '", target, "', which matches ", layer.path, ", and ",
                     layer.is_of_experts
                         ? "experts and their routers take no adapters"
                         : "only linear layers take adapters");
    }
    chosen.insert(layer.linear);
    found = true;
  }
  if (found) return absl::OkStatus();
  return Invalid("has '", target, "', which matches no linear layer",
                 names.empty() ? "" : "; their names end in ",
                 absl::StrJoin(names, ", "), hint);
}

absl::StatusOr<std::set<const Linear*>> ChooseAll(
    const std::vector<Layer>& layers, const LoraTargets& targets) {
  std::set<const Linear*> chosen;
  if (const auto* ends = std::get_if<std::vector<std::string>>(&targets)) {
    if (ends->empty()) return Invalid("is empty");
    for (const std::string& end : *ends) {
      if (end == kAllLinear)
        return Invalid("has ", end, " in a list; write it without brackets");
      const auto matches = [&](const std::string& path) {
        return path == end || path.ends_with("." + end);
      };
      SW_RETURN_IF_ERROR(Choose(layers, end, matches, "", chosen));
    }
    return chosen;
  }
  const auto& pattern = std::get<std::string>(targets);
  if (!absl::EqualsIgnoreCase(pattern, kAllLinear)) {
    SW_ASSIGN_OR_RETURN(const Matcher matches, RegexMatcher(pattern));
    SW_RETURN_IF_ERROR(Choose(layers, pattern, matches,
                              ". A string is a regular expression for a whole "
                              "path, so put the ends of names in a list",
                              chosen));
    return chosen;
  }
  for (const Layer& layer : layers) {
    if (layer.linear != nullptr && LastName(layer.path) != "lm_head")
      chosen.insert(layer.linear);
  }
  if (chosen.empty())
    return Invalid("is ", kAllLinear, ", which matches no linear layer");
  return chosen;
}

absl::Status CheckNumbers(const LoraOptions& options) {
  if (options.rank < 1 || options.rank > LoraOptions::kMaxRank) {
    return Invalid("lora.rank is ", options.rank, ", and must be from 1 to ",
                   LoraOptions::kMaxRank);
  }
  if (const double alpha = options.alpha.value_or(1);
      !std::isfinite(alpha) || alpha <= 0) {
    return Invalid("lora.alpha is ", alpha, ", and must be above 0");
  }
  if (options.dropout >= 0 && options.dropout < 1) return absl::OkStatus();
  return Invalid("lora.dropout is ", options.dropout,
                 ", and must be at least 0 and below 1");
}

}  // namespace

double LoraOptions::scale() const {
  const auto count = static_cast<double>(rank);
  return alpha.value_or(count) / (rslora ? std::sqrt(count) : count);
}

absl::Status AddLora(Module& model, const LoraOptions& options, CallSite site) {
  SW_RETURN_IF_ERROR(At(site, CheckNumbers(options)));
  if (std::ranges::any_of(model.parameters(), IsAdapterParameter,
                          &Parameter::name)) {
    return At(site, Invalid("the model has adapters already"));
  }
  const absl::StatusOr<std::vector<Linear*>> layers =
      FindLoraTargets(model, options.targets);
  if (!layers.ok())
    return At(site, Invalid("lora.targets ", layers.status().message()));
  model.FreezeExisting();
  for (Linear* layer : *layers)
    layer->AddAdapter(options.rank, options.scale(), options.dropout);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Linear*>> FindLoraTargets(
    Module& model, const LoraTargets& targets) {
  const std::vector<Layer> layers = LayersOf(model);
  SW_ASSIGN_OR_RETURN(const std::set<const Linear*> chosen,
                      ChooseAll(layers, targets));
  std::vector<Linear*> ordered;
  for (const Layer& layer : layers) {
    if (chosen.contains(layer.linear)) ordered.push_back(layer.linear);
  }
  return ordered;
}

bool HasExperts(Module& model) {
  return std::ranges::any_of(LayersOf(model), &Layer::is_of_experts);
}

bool IsAdapterParameter(std::string_view parameter) {
  return parameter.ends_with(kLoraA) || parameter.ends_with(kLoraB);
}

std::set<std::string> BaseParameters(const Module& model) {
  std::set<std::string> names;
  for (const Parameter* parameter : model.parameters()) {
    if (!IsAdapterParameter(parameter->name())) names.insert(parameter->name());
  }
  return names;
}

ParameterSource WithFreshAdapters(const Module& model, uint64_t seed,
                                  ParameterSource base) {
  std::map<std::string, Init, std::less<>> inits;
  for (const Parameter* parameter : model.parameters()) {
    if (IsAdapterParameter(parameter->name()))
      inits.emplace(parameter->name(), parameter->init());
  }
  return [inits = std::move(inits), seed, base = std::move(base)](
             std::string_view name, int64_t offset, std::span<float> values) {
    const auto init = inits.find(name);
    if (init == inits.end()) return base(name, offset, values);
    init->second.Draw(seed, name, offset, values);
    return absl::OkStatus();
  };
}

}  // namespace shardwright::nn
