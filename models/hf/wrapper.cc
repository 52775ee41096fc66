#include "shardwright/models/hf/wrapper.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace shardwright::hf {
namespace {

constexpr std::string_view kBody = "model.";
constexpr std::string_view kTextModel = "language_model.";

}  // namespace

WrapperLayout LayoutOf(std::span<const io::EncodedTensor> others) {
  const auto is_at_top = [](const io::EncodedTensor& tensor) {
    return tensor.name.starts_with("vision_tower.");
  };
  return std::ranges::any_of(others, is_at_top) ? WrapperLayout::kLlava
                                                : WrapperLayout::kModules;
}

std::string WrappedName(std::string_view name, WrapperLayout layout) {
  if (layout == WrapperLayout::kLlava) return absl::StrCat(kTextModel, name);
  if (!absl::ConsumePrefix(&name, kBody)) return std::string(name);
  return absl::StrCat(kBody, kTextModel, name);
}

std::optional<std::string> UnwrappedName(std::string_view name) {
  const auto is_head = [&] {
    return name.substr(0, name.find('.')) == "lm_head";
  };
  if (is_head()) return std::string(name);
  absl::ConsumePrefix(&name, kBody);
  if (!absl::ConsumePrefix(&name, kTextModel)) return std::nullopt;
  if (is_head()) return std::string(name);
  return absl::StrCat(kBody, absl::StripPrefix(name, kBody));
}

}  // namespace shardwright::hf
