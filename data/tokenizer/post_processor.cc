#include "shardwright/data/tokenizer/post_processor.h"

#include <optional>
#include <string>
#include <utility>

#include "shardwright/base/status.h"

namespace shardwright::text {
namespace {

absl::Status AppendId(const Json& value, int64_t size,
                      std::vector<int32_t>& ids) {
  const std::optional<int32_t> id = AsId(value);
  if (!id.has_value() || *id >= size) {
    return Invalid("'post_processor' adds the id ", Show(value),
                   ", which is not in [0, ", size, ")");
  }
  ids.push_back(*id);
  return absl::OkStatus();
}

absl::StatusOr<Affixes> ReadTemplate(const Json& processor, int64_t size) {
  const Json& single = Member(processor, "single");
  if (!single.is_array()) {
    return Malformed("TemplateProcessing.single", "a list", single);
  }
  Affixes affixes;
  int texts = 0;
  for (const Json& piece : single) {
    if (Member(Member(piece, "Sequence"), "id") == "A") {
      ++texts;
      continue;
    }
    const Json& name = Member(Member(piece, "SpecialToken"), "id");
    if (!name.is_string()) {
      return Malformed("TemplateProcessing.single",
                       "special tokens and the sequence A", piece);
    }
    const Json& token = Member(Member(processor, "special_tokens"),
                               name.get_ref<const std::string&>());
    const Json& ids = Member(token, "ids");
    if (!ids.is_array()) {
      return Invalid("'TemplateProcessing.special_tokens' has no ids for ",
                     Show(name));
    }
    for (const Json& id : ids) {
      SW_RETURN_IF_ERROR(
          AppendId(id, size, texts == 0 ? affixes.prefix : affixes.suffix));
    }
  }
  if (texts != 1) {
    return Unsupported("a template that has the text ", texts, " times");
  }
  return affixes;
}

absl::StatusOr<Affixes> ReadClsAndSep(const Json& processor, int64_t size) {
  Affixes affixes;
  for (const auto& [key, ids] :
       {std::pair("cls", &affixes.prefix), std::pair("sep", &affixes.suffix)}) {
    const Json& token = Member(processor, key);
    if (!token.is_array() || token.size() != 2) {
      return Malformed(key, "a token and its id", token);
    }
    SW_RETURN_IF_ERROR(AppendId(token[1], size, *ids));
  }
  return affixes;
}

}  // namespace

absl::StatusOr<Affixes> ReadPostProcessor(const Json& section, int64_t size) {
  SW_ASSIGN_OR_RETURN(const std::vector<Step> steps,
                      ReadSteps(section, "post_processor", "processors"));
  std::optional<Affixes> affixes;
  for (const Step& step : steps) {
    if (step.type == "ByteLevel") continue;  // It moves only offsets.
    if (affixes.has_value()) {
      return Unsupported("a second post-processor, ", Quote(step.type), ",");
    }
    if (step.type == "TemplateProcessing") {
      SW_ASSIGN_OR_RETURN(affixes, ReadTemplate(*step.json, size));
    } else if (step.type == "RobertaProcessing" ||
               step.type == "BertProcessing") {
      SW_ASSIGN_OR_RETURN(affixes, ReadClsAndSep(*step.json, size));
    } else {
      return Unsupported("the post-processor ", Quote(step.type));
    }
  }
  return affixes.value_or(Affixes{});
}

}  // namespace shardwright::text
