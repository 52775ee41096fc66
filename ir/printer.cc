#include <array>
#include <charconv>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "shardwright/ir/op.h"
#include "shardwright/ir/text.h"

namespace shardwright {
namespace {

std::string Literal(bool value) { return value ? "true" : "false"; }
std::string Literal(int64_t value) { return absl::StrCat(value); }

// The shortest digits that read back as the same double.
std::string Literal(double value) {
  std::array<char, 32> digits{};
  return {digits.data(),
          std::to_chars(digits.begin(), digits.end(), value).ptr};
}

std::string Literal(const std::string& value) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(value), "\"");
}

template <typename Items, typename Format>
std::string Join(const Items& items, const Format& format) {
  return absl::StrJoin(items, ", ", [&](std::string* out, const auto& item) {
    out->append(format(item));
  });
}

template <typename T>
std::string Literal(const std::vector<T>& values) {
  return absl::StrCat("[", Join(values, [](T value) { return Literal(value); }),
                      "]");
}

std::string Braced(std::string_view opening,
                   const std::vector<std::string>& fields) {
  return fields.empty()
             ? ""
             : absl::StrCat(opening, absl::StrJoin(fields, ", "), "}");
}

std::string AttributesText(const OpDef& op, const Attributes& attributes) {
  std::vector<std::string> fields;
  for (const auto& [name, value] : attributes.entries()) {
    const auto spec =
        std::ranges::find(op.attributes, name, &AttributeSpec::name);
    if (spec != op.attributes.end() && !spec->required &&
        spec->value == value) {
      continue;
    }
    fields.push_back(absl::StrCat(
        name, "=",
        std::visit([](const auto& v) { return Literal(v); }, value)));
  }
  return Braced(" {", fields);
}

std::string MetadataText(const Metadata& metadata) {
  std::vector<std::string> fields;
  if (metadata.stream != StreamId::kCompute) {
    fields.push_back(absl::StrCat("stream=", Name(metadata.stream)));
  }
  if (metadata.phase != Phase::kForward) {
    fields.push_back(absl::StrCat("phase=", Name(metadata.phase)));
  }
  if (!metadata.module.empty()) {
    fields.push_back("module=" + Literal(metadata.module.str()));
  }
  if (!metadata.location.empty()) {
    fields.push_back("location=" + Literal(metadata.location.str()));
  }
  return Braced(" @{", fields);
}

// "results = op operands {attributes}"
std::string Call(const std::string& results, const OpDef& op,
                 const std::string& operands, const Attributes& attributes) {
  return absl::StrCat(results, results.empty() ? "" : " = ", op.name,
                      operands.empty() ? "" : " ", operands,
                      AttributesText(op, attributes));
}

void EnterSection(Section section, Section& current, std::string& text) {
  if (section != current) absl::StrAppend(&text, Name(section), ":\n");
  current = section;
}

}  // namespace

std::string ToText(const Graph& graph) {
  const auto name = [](ValueId value) { return absl::StrCat("%", value); };
  const auto type = [&](ValueId value) { return ToString(graph.type(value)); };
  std::string text;
  Section section = Section::kFirst;
  for (const Node& node : graph.nodes()) {
    EnterSection(node.metadata.section, section, text);
    absl::StrAppend(&text,
                    Call(Join(node.outputs, name), *node.op,
                         Join(node.inputs, name), node.attributes),
                    node.outputs.empty() ? "" : " : ", Join(node.outputs, type),
                    MetadataText(node.metadata), "\n");
  }
  return text;
}

std::string ToText(const Program& program) {
  const auto slot = [](const Slot& s) {
    return absl::StrCat(ToString(s.type), "+", s.offset,
                        s.tier == Tier::kDevice ? "" : " on ",
                        s.tier == Tier::kDevice ? "" : Name(s.tier));
  };
  std::string text = "// Tensors are type+offset.\n";
  for (const Tier tier : kTiers) {
    if (program.arena_bytes[tier] == 0) continue;
    absl::StrAppend(&text, "// The ", Name(tier), " arena has ",
                    program.arena_bytes[tier], " bytes, the first ",
                    program.state_bytes[tier], " of them state.\n");
  }
  Section section = Section::kFirst;
  int index = 0;
  for (const Instruction& i : program.instructions) {
    EnterSection(i.metadata.section, section, text);
    absl::StrAppend(
        &text, "#", index++, " ",
        Call(Join(i.outputs, slot), *i.op, Join(i.inputs, slot), i.attributes));
    if (i.workspace.bytes > 0) {
      absl::StrAppend(&text, " workspace ", i.workspace.bytes, "+",
                      i.workspace.offset);
    }
    for (const int wait : i.waits) absl::StrAppend(&text, " after #", wait);
    absl::StrAppend(&text, MetadataText(i.metadata), "\n");
  }
  return text;
}

}  // namespace shardwright
