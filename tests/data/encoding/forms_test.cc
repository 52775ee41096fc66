// The forms of a row.

#include "shardwright/data/encoding/forms.h"

#include <array>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_replace.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/base/status.h"
#include "shardwright/io/input.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/readers/mutator.h"

namespace shardwright::data {
namespace {

using testing::CheckRefused;
using testing::Must;

constexpr std::string_view kTemplate =
    "{% if tools %}{{ tools | tojson }}{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls %}{{ call.function | tojson }}{% endfor "
    "%}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

Encoding ChatEncoding(const ColumnNames& columns = {}) {
  static const text::Tokenizer tokenizer = Must(text::Tokenizer::Parse(
      Must(io::ReadText("tests/data/tokenizer/fixture/smollm2.json", 1 << 20)),
      "smollm2.json"));
  static const chat::Encoder encoder = Must(
      chat::Encoder::Create({{"chat_template.jinja", std::string(kTemplate)}},
                            "model", tokenizer, {}));
  return {.vocab_size = tokenizer.size(),
          .tokenizer = tokenizer,
          .columns = columns,
          .chat = encoder};
}

// Returns the row's text with its targets in brackets, and short marks for the
// template's.
absl::StatusOr<std::string> Marked(std::string_view row,
                                   const Encoding& encoding = ChatEncoding(),
                                   bool is_table = false,
                                   ColumnUsage* usage = nullptr) {
  ColumnUsage ignored;
  SW_ASSIGN_OR_RETURN(Columns columns, Columns::Parse(row, encoding, is_table));
  SW_ASSIGN_OR_RETURN(const Record record,
                      EncodeRow(std::move(columns), encoding,
                                usage != nullptr ? *usage : ignored));
  std::string text;
  bool is_open = false;
  for (size_t i = 0; i < record.ids.size(); ++i) {
    if (is_open != (record.labels[i] != kMasked))
      text += (is_open = !is_open) ? '[' : ']';
    text += encoding.tokenizer->Decode(record.ids[i]);
  }
  return absl::StrReplaceAll(
      text + (is_open ? "]" : ""),
      {{"<|im_start|>", "<"}, {"<|im_end|>", ">"}, {"\n", "/"}});
}

constexpr auto kSameChat = std::to_array<std::string_view>({
    R"({"messages": [{"role": "system", "content": "s"}, {"role": "user", "content": "q\n\nx"}, {"role": "assistant", "content": "a"}]})",
    R"({"System": "s", " Messages ": [{"content": "q\n\nx", "role": "User", "tool_calls": null}, {"role": "assistant", "content": "a"}], "prompt": "p"})",
    R"({"conversations": [{"from": "system", "value": "s"}, {"from": "human", "value": "q\n\nx"}, {"from": "gpt", "value": "a"}]})",
    R"({"system": "s", "conversation": "[{\"from\": \"human\", \"value\": \"q\\n\\nx\"}, {\"from\": \"gpt\", \"value\": \"a\"}]"})",
    R"({"system": "s", "instruction": "q", "input": "x", "output": "a", "id": NaN, "note": "\ud83d"})",
    R"({"system": "s", "instruction": "q", "context": "x", "response": "a"})",
    R"({"system": "s", "prompt": [{"role": "user", "content": "q\n\nx"}], "completion": [{"role": "assistant", "content": "a"}]})",
    R"({"system": "s", "prompt": [{"role": "user", "content": "q\n\nx"}], "completion": "a"})",
});

TEST_CASE("each form of a chat gives the same tokens and targets") {
  for (const std::string_view row : kSameChat) {
    CAPTURE(row);
    CHECK(Must(Marked(row)) == "<system/s><user/q//x><assistant/[a>]");
  }
}

TEST_CASE("earlier answers are targets, unless they are part of a prompt") {
  const char* alpaca =
      R"({"history": [["p", "b"]], "instruction": "q", "input": "", "output": "a"})";
  CHECK(Must(Marked(alpaca)) ==
        "<user/p><assistant/[b>]<user/q><assistant/[a>]");
  Encoding last = ChatEncoding();
  last.train_on = chat::TrainOn::kLast;
  CHECK(Must(Marked(alpaca, last)) ==
        "<user/p><assistant/b><user/q><assistant/[a>]");
  CHECK(
      Must(Marked(
          R"({"system": "s", "prompt": [{"role": "user", "content": "p"}, {"role": "assistant", "content": "b"},
                        {"role": "user", "content": "q"}], "completion": "a"})")) ==
      "<system/s><user/p><assistant/b><user/q><assistant/[a>]");
}

TEST_CASE("tools and calls keep the order of their keys") {
  CHECK(
      Must(Marked(
          R"({"tools": "[{\"z\": 1, \"a\": 2}]", "conversations": [{"from": "human", "value": "q"},
      {"from": "function_call", "value": "{\"name\": \"f\", \"arguments\": {\"y\": 1, \"x\": null}}"},
      {"from": "observation", "value": "7"}, {"from": "gpt", "value": "a"}]})")) ==
      R"([{"z": 1, "a": 2}]<user/q><assistant/[{"name": "f", "arguments": {"y": 1, "x": null}}>]<tool/7><assistant/[a>])");
}

TEST_CASE("a flaw in one column leaves the others as they are") {
  CHECK(
      Must(Marked(
          R"({"id": NaN, "instruction": "\ud83d\ude00 NaN", "output": "a"})")) ==
      "<user/😀 NaN><assistant/[a>]");
  CheckRefused(Marked(R"({"instruction": "\ud83d", "output": "a"})").status(),
               {"instruction has half of a surrogate"});
  CheckRefused(
      Marked(R"({"instruction": "q", "input": NaN, "output": "a"})").status(),
      {"input has NaN"});
  CheckRefused(
      Marked(
          R"({"instruction": "q", "output": "a", "tools": [{"id": 18446744073709551616}]})")
          .status(),
      {"tools has a number that is too large"});
}

TEST_CASE(
    "a plain completion starts where the joined tokens depart from the "
    "prompt's") {
  const char* row = R"({"prompt": "in th", "completion": "e end"})";
  CHECK(Must(Marked(row)) == "in[ the end]");
  Encoding earlier = ChatEncoding();
  earlier.version = Version::k2;
  CHECK(Must(Marked(row, earlier)) == "in th[e end]");
}

TEST_CASE("data.columns renames columns and chooses the form") {
  CHECK(Must(Marked(
            R"({"Question": "q", "answer": "\na", "prompt": "p", "text": "t"})",
            ChatEncoding({{"prompt", "question"},
                          {"completion", "Answer"}}))) == "q[/a]");
  CHECK(
      Must(Marked(
          R"({"turns": [{"who": "user", "says": "q"}, {"who": "bot", "says": "a"}], "text": "t", "rejected": "r"})",
          ChatEncoding({{"messages", "turns"},
                        {"role", "who"},
                        {"content", "says"}}))) == "<user/q><assistant/[a>]");
  CheckRefused(CheckColumnNames({{"promt", "q"}}), {"did you mean 'prompt'"});
  CheckRefused(CheckColumnNames({{"question", "prompt"}}),
               {"{prompt: question}"});
  CheckRefused(CheckColumnNames({{"prompt", "q"}, {"text", "Q"}}), {"twice"});
}

TEST_CASE("the columns that were not read are known") {
  ColumnUsage usage;
  CHECK(Must(Marked(
            R"({"instruction": "q", "output": "a", "text": "t", "id": null})",
            ChatEncoding(), false, &usage)) == "[t]");
  CHECK(usage.read == std::set<std::string>{"text"});
  CHECK(usage.unread == std::set<std::string>{"instruction", "output"});
  CHECK(usage.skips_chats);
}

TEST_CASE("rows that may not teach what was meant are refused or counted") {
  for (
      const char* row :
      {R"({"instruction": "q", "output": "a", "label": false})",
       R"({"messages": [{"role": "assistant", "content": "a"}], "label": 0})"}) {
    CheckRefused(Marked(row).status(), {"to avoid"});
  }
  ColumnUsage usage;
  CHECK(
      Must(Marked(
          R"({"messages": [{"role": "Assistent", "content": "q"}, {"role": "AI ", "content": "a"}]})",
          ChatEncoding(), false, &usage)) == "<Assistent/q><assistant/[a>]");
  Must(Marked(R"({"instruction": "q", "output": ""})", ChatEncoding(), false,
              &usage));
  CHECK(usage.other_roles == std::set<std::string>{"Assistent"});
  CHECK(usage.blank_answers == 1);
  CheckRefused(
      Marked(
          R"({"prompt": "q", "completion": [{"role": "system", "content": "s"}]})")
          .status(),
      {"whole chat"});
}

TEST_CASE("the cells of a table get their columns' types") {
  const auto cells = [](std::string_view row) {
    return Marked(row, ChatEncoding(), /*is_table=*/true);
  };
  CHECK(
      Must(cells(
          R"({"text": "007", "prompt": "", "completion": "", "image": ""})")) ==
      "[007]");
  CHECK(Must(cells(R"({"prompt": "[1]", "completion": "\nnull"})")) ==
        "[1][/null]");
  CHECK(
      Must(cells(
          R"({"prompt": "[{\"role\": \"user\", \"content\": \"q\"}]", "completion": "a"})")) ==
      "<user/q><assistant/[a>]");
  CheckRefused(
      cells(R"({"prompt": "q", "completion": "a", "label": "False"})").status(),
      {"to avoid"});
  CheckRefused(cells(R"({"input_ids": "[1, 99999]"})").status(),
               {"input_ids[1] is 99999"});
  CheckRefused(cells(R"({"messages": "[{'role': 'user'}]"})").status(),
               {"json.dumps"});
}

TEST_CASE("a bad chat is refused with the place in the row") {
  CheckRefused(Marked(R"({"messages": []})").status(),
               {"messages has no message"});
  CheckRefused(
      Marked(R"({"messages": [{"role": "user", "content": "q"}, "a"]})")
          .status(),
      {"messages[1] is \"a\""});
  CheckRefused(Marked(R"({"messages": [{"speaker": "user"}]})").status(),
               {"messages[0]", "no role"});
  CheckRefused(
      Marked(
          R"({"messages": [{"role": "user", "content": "q", "value": "r"}]})")
          .status(),
      {"content twice"});
  CheckRefused(
      Marked(R"({"conversations": [{"from": "function_call", "value": "f"}]})")
          .status(),
      {"name and arguments"});
  CheckRefused(
      Marked(R"({"instruction": "q", "output": "a", "history": ["p"]})")
          .status(),
      {"history"});
  Encoding no_pairs = ChatEncoding();
  no_pairs.pairs = false;
  CheckRefused(
      Marked(R"({"prompt": "q", "chosen": "a", "rejected": "b"})", no_pairs)
          .status(),
      {"not read as a pair", "{instruction: prompt, output: chosen}"});
  CheckRefused(
      Marked(
          R"({"prompt": "q", "completion": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]})")
          .status(),
      {"repeats the prompt"});
}

TEST_CASE("a damaged row is read or refused") {
  testing::Mutator mutator(17);
  int read = 0;
  for (int i = 0; i < 4000; ++i) {
    const std::string row =
        mutator.Mutate(std::string(kSameChat[i % kSameChat.size()]));
    const absl::Status status =
        Marked(row, ChatEncoding(), i % 3 == 0).status();
    CAPTURE(row, status.message());
    REQUIRE((status.ok() || absl::IsInvalidArgument(status)));
    read += status.ok() ? 1 : 0;
  }
  CHECK(read > 100);
  CHECK(read < 3900);
}

}  // namespace

}  // namespace shardwright::data
