#include "shardwright/data/encoding/pairs.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/data/encoding/conversations.h"

namespace shardwright::data {
namespace {

constexpr std::array<std::string_view, 2> kSideColumns = {"chosen", "rejected"};

// The tokens of the prompt alone, and of the prompt with each answer.
struct PairIds {
  std::vector<int32_t> prompt;
  std::array<std::vector<int32_t>, 2> sides;
};

absl::Status NoPrompt() {
  return Invalid(
      "the pair has no prompt, and its sides do not begin alike; name the "
      "prompt's column, as in data.columns={prompt: question}, or "
      "{instruction: question} to use the chat template");
}

// Returns how many items two sides begin with in common, leaving each at least
// one of its own.
template <typename Items>
size_t SharedStart(const Items& a, const Items& b) {
  const size_t shorter = std::min(a.size(), b.size());
  size_t shared = 0;
  while (shared + 1 < shorter && a[shared] == b[shared]) ++shared;
  return shared;
}

// Where the sides differ after a space, the space goes with the answers, whose
// first token it is part of.
std::string_view SharedPrompt(std::string_view a, std::string_view b) {
  size_t size = SharedStart(a, b);
  const bool differ = size < std::min(a.size(), b.size()) && a[size] != b[size];
  while (size > 0 && (static_cast<uint8_t>(a[size]) & 0xC0) == 0x80) --size;
  if (differ && size > 0 && a[size - 1] == ' ') --size;
  return a.substr(0, size);
}

absl::StatusOr<PairIds> EncodePlainPair(Columns& row,
                                        const Encoding& encoding) {
  SW_ASSIGN_OR_RETURN(const std::string_view given, row.ReadText("prompt"));
  std::array<std::string_view, 2> sides;
  for (size_t i = 0; i < sides.size(); ++i) {
    SW_ASSIGN_OR_RETURN(sides[i], row.ReadText(kSideColumns[i]));
  }
  std::string_view prompt = given;
  if (row["prompt"].is_null()) {
    prompt = SharedPrompt(sides[0], sides[1]);
    if (prompt.empty()) return NoPrompt();
  }
  PairIds ids;
  SW_RETURN_IF_ERROR(encoding.Encode(prompt, ids.prompt));
  OpenText(*encoding.tokenizer, ids.prompt);
  for (size_t i = 0; i < sides.size(); ++i) {
    std::vector<int32_t>& side = ids.sides[i];
    SW_RETURN_IF_ERROR(encoding.Encode(absl::StrCat(given, sides[i]), side));
    OpenText(*encoding.tokenizer, side);
    CloseText(*encoding.tokenizer, encoding.end_token, side);
    SW_RETURN_IF_ERROR(encoding.CheckVocabulary(side));
  }
  return ids;
}

bool BeginsWith(const RowJson& messages, const RowJson& start) {
  return messages.size() > start.size() &&
         std::equal(start.begin(), start.end(), messages.begin());
}

// Returns the messages before the answers, from whichever column has them.
absl::StatusOr<RowJson> ReadPairPrompt(Columns& row, const ColumnNames& names,
                                       ColumnUsage& usage) {
  if (!row["prompt"].is_null())
    return ReadTurns(row, "prompt", "user", names, usage);
  if (!row["instruction"].is_null()) return ReadQuestion(row);
  for (const char* column : {"messages", "conversations", "conversation"}) {
    if (!row[column].is_array()) continue;
    SW_ASSIGN_OR_RETURN(RowJson prompt,
                        ReadTurns(row, column, "user", names, usage));
    // Such a column may be a copy of the chosen chat.
    if (prompt.back()["role"] != "assistant") return prompt;
  }
  return NoPrompt();
}

// Returns the prompt's messages, and leaves only the answers in `sides`.
absl::StatusOr<RowJson> TakePrompt(Columns& row, std::array<RowJson, 2>& sides,
                                   const ColumnNames& names,
                                   ColumnUsage& usage) {
  const bool are_answers = std::ranges::all_of(sides, [](const RowJson& side) {
    return side[0]["role"] == "assistant";
  });
  size_t shared = SharedStart(sides[0], sides[1]);
  // A prompt in a string beside whole chats only repeats their first turn.
  const bool has_own =
      row["prompt"].is_array() ||
      (are_answers && (shared == 0 || !row["prompt"].is_null()));
  RowJson prompt;
  if (has_own) {
    SW_ASSIGN_OR_RETURN(prompt, ReadPairPrompt(row, names, usage));
    const bool is_repeated = BeginsWith(sides[0], prompt);
    if (is_repeated != BeginsWith(sides[1], prompt))
      return Invalid("only one side of the pair repeats the prompt");
    shared = is_repeated ? prompt.size() : 0;
  } else if (shared == 0) {
    return Invalid(
        "chosen and rejected are chats that do not begin with the same "
        "message, so they answer no one prompt");
  } else {
    prompt = RowJson::array();
    for (size_t i = 0; i < shared; ++i) prompt.push_back(sides[0][i]);
  }
  for (RowJson& side : sides)
    side.erase(side.begin(), side.begin() + static_cast<int64_t>(shared));
  return prompt;
}

absl::StatusOr<PairIds> EncodeChatPair(Columns& row, const Encoding& encoding,
                                       ColumnUsage& usage) {
  SW_RETURN_IF_ERROR(encoding.tokenizer.status());
  SW_RETURN_IF_ERROR(encoding.chat.status());
  std::array<RowJson, 2> sides;
  for (size_t i = 0; i < sides.size(); ++i) {
    SW_ASSIGN_OR_RETURN(sides[i], ReadTurns(row, kSideColumns[i], "assistant",
                                            encoding.columns, usage));
  }
  SW_ASSIGN_OR_RETURN(RowJson messages,
                      TakePrompt(row, sides, encoding.columns, usage));
  SW_ASSIGN_OR_RETURN(const chat::Conversation prompt,
                      ToConversation(row, std::move(messages)));
  PairIds ids;
  for (size_t i = 0; i < sides.size(); ++i) {
    chat::Conversation whole = prompt;
    for (RowJson& message : sides[i])
      whole.messages.push_back(std::move(message));
    const absl::StatusOr<std::string> text = encoding.chat->Render(
        std::move(whole), /*add_generation_prompt=*/false);
    SW_RETURN_IF_ERROR(WithContext(text.status(), kSideColumns[i]));
    SW_RETURN_IF_ERROR(encoding.Encode(*text, ids.sides[i]));
  }
  const absl::StatusOr<std::string> text =
      encoding.chat->Render(prompt, /*add_generation_prompt=*/true);
  SW_RETURN_IF_ERROR(WithContext(text.status(), "the prompt"));
  SW_RETURN_IF_ERROR(encoding.Encode(*text, ids.prompt));
  return ids;
}

bool IsChatPair(const Columns& row) {
  return row["chosen"].is_structured() || row["rejected"].is_structured() ||
         row["prompt"].is_array() ||
         (row["prompt"].is_null() && !row["instruction"].is_null());
}

// The targets of both sides start where either departs from the prompt alone.
Record JoinSides(const PairIds& ids) {
  int64_t start = std::ssize(ids.prompt);
  for (const std::vector<int32_t>& side : ids.sides) {
    start = std::min<int64_t>(
        start, std::ranges::mismatch(side, ids.prompt).in1 - side.begin());
  }
  Record record;
  for (const std::vector<int32_t>& side : ids.sides) {
    record.ids.insert(record.ids.end(), side.begin(), side.end());
    record.labels.insert(record.labels.end(), start, kMasked);
    record.labels.insert(record.labels.end(), side.begin() + start, side.end());
  }
  record.rejected = std::ssize(ids.sides[0]);
  return record;
}

}  // namespace

absl::StatusOr<Record> EncodePair(Columns& row, const Encoding& encoding,
                                  ColumnUsage& usage) {
  for (const std::string_view side : kSideColumns) {
    if (!row[side].empty()) continue;
    return Invalid("the pair lacks its ", side, " side, as the row has ",
                   row.ListNames(),
                   row[side].is_null() ? "" : " and that one is empty",
                   "; DPO needs chosen and rejected in every row, so give "
                   "both, or name their columns in data.columns");
  }
  const bool is_chat = IsChatPair(row);
  usage.has_pairs = true;
  (is_chat ? usage.has_chats : usage.has_text) = true;
  SW_ASSIGN_OR_RETURN(const PairIds ids,
                      is_chat ? EncodeChatPair(row, encoding, usage)
                              : EncodePlainPair(row, encoding));
  if (ids.sides[0].empty() || ids.sides[1].empty())
    return Invalid("a side of the pair has no token");
  return JoinSides(ids);
}

}  // namespace shardwright::data
