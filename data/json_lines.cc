#include "shardwright/data/json_lines.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "shardwright/base/status.h"
#include "shardwright/data/columns.h"
#include "shardwright/io/json.h"
#include "shardwright/io/lines.h"

namespace shardwright::data {
namespace {

using io::Json;
using io::Member;
using io::Show;

constexpr std::string_view kForms =
    R"(each line must be one object with "text", "prompt" and "completion", or "input_ids")";

// The offset past the string that opens at `begin`.
size_t EndOfString(std::string_view line, size_t begin) {
  size_t i = begin + 1;
  while (i < line.size() && line[i] != '"') i += line[i] == '\\' ? 2 : 1;
  return std::min(i + 1, line.size());
}

// Turns NaN, Infinity, or the exponent of a number, at `at`, into zeros.
void TameNumber(std::string& text, size_t at) {
  for (const std::string_view word : {"NaN", "Infinity"}) {
    if (text.compare(at, word.size(), word) != 0) continue;
    text.replace(at, word.size(), word.size(), '0');
    text[at + 1] = '.';
  }
  if (absl::ascii_tolower(text[at]) != 'e') return;
  for (size_t i = at + (text[at + 1] == '+' ? 2 : 1);
       absl::ascii_isdigit(text[i]); ++i)
    text[i] = '0';
}

// Python writes what the parser refuses: NaN, Infinity, huge numbers and half
// of a surrogate pair. Outside the text fields they become something harmless
// of the same width. A number becomes a float, which no field of ours takes.
std::string Tamed(std::string_view line) {
  std::string text(line);
  int depth = 0;
  bool expects_key = true;
  bool is_text = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '{' || c == '[') ++depth;
    if (c == '}' || c == ']') --depth;
    if (c == ',' && depth == 1) expects_key = true;
    if (c != '"') {
      if (!is_text) TameNumber(text, i);
      continue;
    }
    const std::string_view quoted = line.substr(i, EndOfString(line, i) - i);
    if (std::exchange(expects_key, false)) {
      is_text = quoted == R"("text")" || quoted == R"("prompt")" ||
                quoted == R"("completion")";
    } else if (!is_text) {
      text.replace(
          i, quoted.size(),
          absl::StrReplaceAll(quoted, {{"\\ud", "\\u0"}, {"\\uD", "\\u0"}}));
    }
    i += quoted.size() - 1;
  }
  return text;
}

absl::StatusOr<Json> ParseLine(std::string_view line) {
  if (const size_t bad = text::FindInvalidUtf8(line);
      bad != std::string_view::npos) {
    return Invalid("byte ", bad + 1,
                   " of the line is not valid UTF-8; save the file as UTF-8");
  }
  if (absl::StripLeadingAsciiWhitespace(line).starts_with('[')) {
    return Invalid("this is a JSON array, and ", kForms,
                   "; `jq -c '.[]'` makes lines of an array");
  }
  absl::StatusOr<Json> json = io::ParseJson(line, kMaxLineDepth, 1);
  if (!json.ok()) json = io::ParseJson(Tamed(line), kMaxLineDepth, 1);
  if (!json.ok()) {
    return Invalid(
        absl::StrReplaceAll(json.status().message(), {{"line 1, ", ""}}),
        absl::StripAsciiWhitespace(line) == "{"
            ? "; an object cannot span lines"
            : "");
  }
  if (!json->is_object())
    return Invalid("this is ", Show(*json), ", and ", kForms);
  return json;
}

absl::Status EncodeField(const Json& line, std::string_view name,
                         const Encoding& encoding, std::vector<int32_t>& ids) {
  const Json& value = Member(line, name);
  if (!value.is_string())
    return Invalid(name, " is ", Show(value), ", and must be a string");
  return encoding.Encode(value.get_ref<const std::string&>(), ids);
}

// A prompt is encoded by itself, as it will be when the model is asked.
absl::StatusOr<Record> FromText(const Json& line, bool has_prompt,
                                const Encoding& encoding) {
  Record record{.is_text = true};
  std::vector<int32_t>& ids = record.ids;
  SW_RETURN_IF_ERROR(
      EncodeField(line, has_prompt ? "prompt" : "text", encoding, ids));
  OpenText(*encoding.tokenizer, ids);
  const size_t masked = has_prompt ? ids.size() : 0;
  if (has_prompt)
    SW_RETURN_IF_ERROR(EncodeField(line, "completion", encoding, ids));
  CloseText(*encoding.tokenizer, encoding.end_token, ids);
  SW_RETURN_IF_ERROR(encoding.CheckVocabulary(ids));
  record.labels = ids;
  std::fill_n(record.labels.begin(), masked, kMasked);
  return record;
}

absl::StatusOr<Record> ReadRecord(std::string_view text,
                                  const Encoding& encoding) {
  SW_ASSIGN_OR_RETURN(const Json line, ParseLine(text));
  const auto has = [&](std::string_view name) {
    return !Member(line, name).is_null();
  };
  if (encoding.version != Version::k1) {
    SW_RETURN_IF_ERROR(RefuseUnreadColumns(line));
  }
  if (has("input_ids")) {
    return ReadTokenColumns(line, encoding.vocab_size, encoding.version);
  }
  const bool has_prompt =
      has("prompt") && has("completion") && !Member(line, "prompt").is_array();
  if (has_prompt || has("text")) return FromText(line, has_prompt, encoding);
  if (has("messages") || has("conversations") ||
      Member(line, "prompt").is_array()) {
    return Invalid(
        "chat templates are not available in this version; apply the model's, "
        "as ",
        kForms);
  }
  Json names = Json::array();
  for (const auto& [name, value] : line.items()) {
    names.push_back(value.is_null() ? name + " (null)" : name);
  }
  return Invalid("the line has the fields ", Show(names), ", and ", kForms);
}

}  // namespace

absl::Status ForEachRecord(
    const io::InputFile& file, const Encoding& encoding,
    const std::function<absl::Status(const Record&)>& visit) {
  return io::ForEachLine(file, kMaxLineBytes, [&](const io::Line& line) {
    const absl::StatusOr<Record> record = ReadRecord(line.text, encoding);
    const absl::Status status = record.ok() ? visit(*record) : record.status();
    if (absl::IsInvalidArgument(status)) {
      return WithContext(status, absl::StrCat(file.path(), ":", line.number));
    }
    return status.ok() ? encoding.Report(file, line.end) : status;
  });
}

}  // namespace shardwright::data
