#include "shardwright/data/encoding/forms.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/data/encoding/conversations.h"
#include "shardwright/data/encoding/pairs.h"
#include "shardwright/data/encoding/token_columns.h"

namespace shardwright::data {
namespace {

enum class Kind : uint8_t {
  kTokens,
  kPromptAndCompletion,
  kText,
  kMessages,
  kInstruction
};

struct Form {
  Kind kind;
  // The columns that a row must have. A form with one names it twice.
  std::string_view first;
  std::string_view last;
};

constexpr auto kForms = std::to_array<Form>({
    {Kind::kTokens, "input_ids", "input_ids"},
    {Kind::kPromptAndCompletion, "prompt", "completion"},
    {Kind::kText, "text", "text"},
    {Kind::kMessages, "messages", "messages"},
    {Kind::kMessages, "conversations", "conversations"},
    {Kind::kMessages, "conversation", "conversation"},
    {Kind::kInstruction, "instruction", "output"},
    {Kind::kInstruction, "instruction", "response"},
});

bool Fits(const Form& form, const Columns& row) {
  return !row[form.first].is_null() && !row[form.last].is_null();
}

bool IsChat(const Form& form, const Columns& row) {
  if (form.kind == Kind::kPromptAndCompletion)
    return row[form.first].is_array() || row[form.last].is_array();
  return form.kind == Kind::kMessages || form.kind == Kind::kInstruction;
}

bool IsBlank(const RowJson& value) {
  return value.is_string() ? value.get_ref<const std::string&>().empty()
                           : value.empty();
}

// Returns the first form that fits, or null. One that data.columns names goes
// before the others. Blank cells go last, as a table cannot leave a cell out.
const Form* ChooseForm(const Columns& row, Version version) {
  const auto rank = [&](const Form& form) {
    if (version < Version::k3) return std::pair(!IsChat(form, row), false);
    return std::pair(row.IsRenamed(form.first) || row.IsRenamed(form.last),
                     !IsBlank(row[form.first]) || !IsBlank(row[form.last]));
  };
  const Form* chosen = nullptr;
  for (const Form& form : kForms) {
    if (Fits(form, row) && (chosen == nullptr || rank(form) > rank(*chosen)))
      chosen = &form;
  }
  return chosen;
}

// The targets start where the tokens of the whole depart from those of the
// prompt alone, as in TRL. Before version 3 the two were tokenized apart.
absl::StatusOr<Record> FromPlainText(std::optional<std::string_view> prompt,
                                     std::string_view text,
                                     const Encoding& encoding) {
  std::vector<int32_t> opening;
  if (prompt) {
    SW_RETURN_IF_ERROR(encoding.Encode(*prompt, opening));
    OpenText(*encoding.tokenizer, opening);
  }
  Record record;
  std::vector<int32_t>& ids = record.ids;
  if (prompt && encoding.version < Version::k3) {
    ids = opening;
    SW_RETURN_IF_ERROR(encoding.Encode(text, ids));
  } else {
    SW_RETURN_IF_ERROR(
        encoding.Encode(absl::StrCat(prompt.value_or(""), text), ids));
    OpenText(*encoding.tokenizer, ids);
  }
  CloseText(*encoding.tokenizer, encoding.end_token, ids);
  SW_RETURN_IF_ERROR(encoding.CheckVocabulary(ids));
  record.labels = ids;
  std::fill(record.labels.begin(),
            std::ranges::mismatch(record.labels, opening).in1, kMasked);
  return record;
}

absl::StatusOr<Record> FromChat(const Form& form, Columns& row,
                                const Encoding& encoding, ColumnUsage& usage) {
  SW_RETURN_IF_ERROR(encoding.tokenizer.status());
  SW_RETURN_IF_ERROR(encoding.chat.status());
  const auto read = [&] {
    if (form.kind == Kind::kInstruction) return ReadInstruction(row, form.last);
    if (form.kind == Kind::kMessages)
      return ReadMessages(row, form.first, encoding.columns, usage);
    return ReadPromptMessages(row, encoding.columns, usage);
  };
  SW_ASSIGN_OR_RETURN(chat::Conversation conversation, read());
  SW_ASSIGN_OR_RETURN(
      chat::EncodedChat encoded,
      encoding.chat->Encode(std::move(conversation), encoding.train_on));
  SW_RETURN_IF_ERROR(encoding.CheckVocabulary(encoded.ids));
  Record record{encoded.ids, std::move(encoded.ids)};
  for (size_t i = 0; i < record.ids.size(); ++i) {
    if (!encoded.is_target[i]) record.labels[i] = kMasked;
  }
  return record;
}

absl::StatusOr<Record> EncodeForm(const Form& form, Columns& row,
                                  const Encoding& encoding,
                                  ColumnUsage& usage) {
  // Beside plain text a label is a class, and so is a 0 beside ids.
  if (const RowJson& label = row["label"];
      encoding.version != Version::k1 && form.kind != Kind::kText &&
      (label == false || (label == 0 && form.kind != Kind::kTokens))) {
    return Invalid("label is ", ShowValue(label),
                   ", which marks an answer to avoid, and training would learn "
                   "it; keep only the rows to learn");
  }
  if (form.first != form.last && IsBlank(row[form.last])) ++usage.blank_answers;
  if (form.kind == Kind::kTokens)
    return ReadTokenColumns(row, encoding.vocab_size, encoding.version);
  if (IsChat(form, row)) {
    usage.has_chats = true;
    return FromChat(form, row, encoding, usage);
  }
  usage.has_text = true;
  usage.skips_chats |= !row.IsRenamed(form.last) &&
                       std::ranges::any_of(kForms, [&](const Form& other) {
                         return Fits(other, row) && IsChat(other, row) &&
                                !IsBlank(row[other.last]);
                       });
  std::optional<std::string_view> prompt;
  if (form.kind == Kind::kPromptAndCompletion) {
    SW_ASSIGN_OR_RETURN(prompt, row.ReadText(form.first));
  }
  SW_ASSIGN_OR_RETURN(const std::string_view text, row.ReadText(form.last));
  return FromPlainText(prompt, text, encoding);
}

bool HasSide(const Columns& row) {
  return !row["chosen"].empty() || !row["rejected"].empty();
}

absl::Status RefuseFormless(const Columns& row) {
  if (HasSide(row)) {
    return Invalid(
        "the row has the columns ", row.ListNames(),
        ", which are not read as a pair, as objective.type or data.columns "
        "asks for ordinary tuning; to learn the chosen answers, set "
        "data.columns={instruction: prompt, output: chosen}, or {messages: "
        "chosen} if that holds the whole chat");
  }
  return Invalid("the row has the columns ", row.ListNames(),
                 ", and needs messages, prompt and completion, instruction "
                 "and output, chosen and rejected, text, or input_ids; "
                 "give their names there as in data.columns={prompt: "
                 "question, completion: answer}");
}

}  // namespace

bool IsPair(const Columns& row, const Encoding& encoding) {
  if (encoding.pairs) return *encoding.pairs;
  if (!HasSide(row)) return false;
  if (row.IsRenamed("chosen") || row.IsRenamed("rejected")) return true;
  // With data.columns the user may have said what else to learn. Version 1 took
  // any form that fits.
  return std::ranges::none_of(kForms, [&](const Form& form) {
    return row.IsRenamed(form.last) ||
           (Fits(form, row) &&
            (row.IsRenamed(form.first) || encoding.version == Version::k1));
  });
}

absl::StatusOr<Record> EncodeRow(Columns row, const Encoding& encoding,
                                 ColumnUsage& usage) {
  if (encoding.version != Version::k1)
    SW_RETURN_IF_ERROR(RefuseUnreadColumns(row));
  const bool is_pair = IsPair(row, encoding);
  const Form* form = ChooseForm(row, encoding.version);
  if (!is_pair && form == nullptr) return RefuseFormless(row);
  absl::StatusOr<Record> record = is_pair
                                      ? EncodePair(row, encoding, usage)
                                      : EncodeForm(*form, row, encoding, usage);
  SW_RETURN_IF_ERROR(row.CheckFlaws());
  row.AddUsage(usage);
  return record;
}

}  // namespace shardwright::data
