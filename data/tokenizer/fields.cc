#include "shardwright/data/tokenizer/fields.h"

#include <cstddef>
#include <limits>

#include "absl/strings/str_cat.h"
#include "shardwright/data/tokenizer/utf8.h"

namespace shardwright::text {
namespace {

// Splitting recurses once for each step.
constexpr size_t kMaxSteps = 64;

absl::Status AppendSteps(const Json& json, std::string_view name,
                         std::string_view list, std::vector<Step>& steps) {
  const Json& type = Member(json, "type");
  if (!type.is_string()) return Malformed(name, "an object with a type", json);
  if (type != "Sequence") {
    if (steps.size() == kMaxSteps) {
      return Invalid("'", name, "' has more than ", kMaxSteps, " steps");
    }
    steps.push_back({type.get_ref<const std::string&>(), &json});
    return absl::OkStatus();
  }
  const Json& members = Member(json, list);
  if (!members.is_array()) {
    return Malformed(absl::StrCat(name, ".", list), "a list", members);
  }
  for (const Json& member : members) {
    SW_RETURN_IF_ERROR(AppendSteps(member, name, list, steps));
  }
  return absl::OkStatus();
}

}  // namespace

std::string Quote(std::string_view text) { return Show(Json(text)); }

absl::Status Malformed(std::string_view name, std::string_view expected,
                       const Json& value) {
  if (value.is_null()) {
    return Invalid("'", name, "' is missing; it must be ", expected);
  }
  return Invalid("'", name, "' must be ", expected, ", not ", Show(value));
}

std::optional<int32_t> AsId(const Json& value) {
  const int64_t id = io::AsInteger(value).value_or(-1);
  if (id < 0 || id > std::numeric_limits<int32_t>::max()) return std::nullopt;
  return static_cast<int32_t>(id);
}

absl::StatusOr<bool> ReadFlag(const Json& object, std::string_view name,
                              std::string_view key,
                              std::optional<bool> fallback) {
  const Json& value = Member(object, key);
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_null() && fallback.has_value()) return *fallback;
  return Malformed(absl::StrCat(name, ".", key), "true or false", value);
}

absl::StatusOr<std::string> ReadCharacter(const Step& step,
                                          std::string_view key) {
  const Json& value = Member(*step.json, key);
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    if (!text.empty() && CharAt(text, 0) == text) return text;
  }
  return Malformed(absl::StrCat(step.type, ".", key), "one character", value);
}

absl::StatusOr<std::vector<Step>> ReadSteps(const Json& section,
                                            std::string_view name,
                                            std::string_view list) {
  std::vector<Step> steps;
  if (!section.is_null()) {
    SW_RETURN_IF_ERROR(AppendSteps(section, name, list, steps));
  }
  return steps;
}

}  // namespace shardwright::text
