#include "shardwright/passes/tuning.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace shardwright {
namespace {

// Calls that differ only in these attributes share an entry.
constexpr auto kLeftOutOfNames =
    std::to_array<std::string_view>({"kernel", "scale", "stream", "samples"});

// What follows an attribute's name.
struct ValueText {
  std::string operator()(bool value) const { return value ? "" : "=false"; }
  template <typename T>
  std::string operator()(const std::vector<T>& values) const {
    return absl::StrCat("=", absl::StrJoin(values, ","));
  }
  template <typename T>
  std::string operator()(const T& value) const {
    return absl::StrCat("=", value);
  }
};

}  // namespace

bool IsTunable(const OpDef& op, const Signature& signature) {
  if (op.family == OpFamily::kAttention)
    return !signature.attributes.Bool("packed");
  return op.family == OpFamily::kMatmul || op.family == OpFamily::kFp8Matmul;
}

std::string CallName(const OpDef& op, const Signature& signature) {
  std::string name = op.name;
  for (const TensorType& type : signature.inputs)
    absl::StrAppend(&name, " ", ToString(type));
  name += " ->";
  for (const TensorType& type : signature.outputs)
    absl::StrAppend(&name, " ", ToString(type));
  for (const AttributeSpec& spec : op.attributes) {
    const Attribute* value = signature.attributes.Find(spec.name);
    if (value == nullptr || *value == spec.value ||
        std::ranges::count(kLeftOutOfNames, spec.name) > 0) {
      continue;
    }
    absl::StrAppend(&name, " ", spec.name, std::visit(ValueText(), *value));
  }
  return name;
}

}  // namespace shardwright
