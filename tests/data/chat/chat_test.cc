// The templates here are written for these tests, each with a habit that some
// real family has. tools/check_templates.py covers the real ones.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/data/chat/encoder.h"
#include "shardwright/io/input.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/readers/mutator.h"

namespace shardwright::chat {
namespace {

using testing::CheckRefused;
using testing::Must;
using text::Tokenizer;

constexpr absl::CivilDay kToday(2031, 2, 3);

constexpr std::string_view kChatMl =
    "{% for m in messages %}<|im_start|>{{ m.role + '\n' + m.content | trim }}"
    "<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

// It keeps reasoning only after the last question.
constexpr std::string_view kThinking = R"(
{%- set ns = namespace(last=0) %}
{%- for m in messages %}
  {%- if m.role == 'user' and not m.content.startswith('<result>') %}
    {%- set ns.last = loop.index0 %}
  {%- endif %}
{%- endfor %}
{%- for m in messages %}
  {{- '<' + m.role + '>' }}
  {%- set text = m.content.split('</think>')[-1] | trim %}
  {%- if m.role == 'assistant' and loop.index0 > ns.last %}
    {%- set inline = m.content.split('</think>')[0].split('<think>')[-1]
                     if '</think>' in m.content else '' %}
    {{- '<think>' + (m.reasoning_content or inline) | trim + '</think>' }}
  {%- endif %}
  {{- text + '<end>' }}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<assistant><think>' + ('</think>' if enable_thinking is false else '') }}
{%- endif %})";

constexpr std::string_view kTools = R"(
{%- if tools %}<tools>{{ tools | map(attribute='name') | join }}{% endif %}
{%- for m in messages %}
  {{- '<' + m.role + '>' ~ m.content }}
  {%- for c in m.tool_calls %}
    {{- c.function.name + c.function.arguments | tojson }}
  {%- endfor %}
  {{- '<call>' if m.tool_calls else '<end>' }}
{%- endfor %}
{%- if add_generation_prompt %}<assistant>{% endif %})";

Encoder Make(std::string_view source,
             Tokenizer tokenizer = Tokenizer::Bytes()) {
  return Must(
      Encoder::Create({{"chat_template.jinja", std::string(source)},
                       {"tokenizer_config.json",
                        R"({"bos_token": "<s>", "eos_token": "</s>"})"}},
                      "model", std::move(tokenizer), kToday));
}

Tokenizer SmallBpe() {
  const std::string path = "tests/data/tokenizer/fixture/qwen.json";
  return Must(Tokenizer::Parse(
      Must(io::ReadText(path, text::kMaxTokenizerBytes)), path));
}

// The user and the assistant say `texts` in turn.
Conversation Dialogue(const std::vector<std::string>& texts) {
  Conversation conversation;
  for (size_t i = 0; i < texts.size(); ++i) {
    conversation.messages.push_back(
        {{"role", i % 2 == 0 ? "user" : "assistant"}, {"content", texts[i]}});
  }
  return conversation;
}

Conversation TwoTurns() { return Dialogue({"Q1", "A1", "Q2", "A2"}); }

Conversation Parse(std::string_view messages) {
  return {.messages = Json::parse(messages)};
}

Conversation ToolUse(Json arguments) {
  Conversation conversation = Parse(R"([
      {"role": "user", "content": "Q"},
      {"role": "assistant", "tool_calls": [{"function": {"name": "add"}}]},
      {"role": "tool", "content": "3"},
      {"role": "assistant", "content": "A"}])");
  conversation.messages[1]["tool_calls"][0]["function"]["arguments"] =
      std::move(arguments);
  return conversation;
}

// The text, with its targets between « and ».
std::string Show(const Encoder& encoder, const Conversation& conversation,
                 TrainOn train_on = TrainOn::kAssistant,
                 const Tokenizer& tokenizer = Tokenizer::Bytes()) {
  const EncodedChat chat = Must(encoder.Encode(conversation, train_on));
  REQUIRE(chat.ids.size() == chat.is_target.size());
  std::string shown;
  for (size_t i = 0; i < chat.ids.size(); ++i) {
    const std::string token = tokenizer.Decode(chat.ids[i]);
    shown += chat.is_target[i] ? absl::StrCat("«", token, "»") : token;
  }
  return absl::StrReplaceAll(shown, {{"»«", ""}});
}

absl::Status Refusal(std::string_view source,
                     const Conversation& conversation) {
  return Make(source).Encode(conversation, TrainOn::kAssistant).status();
}

TEST_CASE("The assistant's turns and their ends are the targets") {
  const Tokenizer tokenizer = SmallBpe();
  const Encoder encoder = Make(kChatMl, tokenizer);
  CHECK(Show(encoder, Dialogue({"Hi ", "\u00a0the end\n", "", ""}),
             TrainOn::kAssistant, tokenizer) ==
        "<|im_start|>user\nHi<|im_end|>\n"
        "<|im_start|>assistant\n«the end<|im_end|>\n»"
        "<|im_start|>user\n<|im_end|>\n"
        "<|im_start|>assistant\n«<|im_end|>\n»");
  CHECK(encoder.end_of_turn_tokens() == std::vector<int32_t>{482});

  std::vector<int32_t> ids;
  Must(tokenizer.Encode(Must(encoder.Render(TwoTurns(), false)), ids));
  CHECK(Must(encoder.Encode(TwoTurns(), TrainOn::kAssistant)).ids == ids);
}

TEST_CASE("Turns are found in each family of templates") {
  const auto show = [](std::string_view body, std::string_view after = "") {
    return Show(Make(absl::StrCat("{% for m in messages %}", body,
                                  "{% endfor %}", after)),
                TwoTurns());
  };
  SECTION("no generation prompt") {
    CHECK(show("{% if m.role == 'user' %}[INST] {{ m.content }} [/INST]"
               "{% else %} {{ m.content + eos_token }}{% endif %}") ==
          "[INST] Q1 [/INST]« A1</s>»[INST] Q2 [/INST]« A2</s>»");
  }
  SECTION("the next role ends a turn") {
    CHECK(show("<{{ m.role }}>{{ m.content }}",
               "{{ '<assistant>' if add_generation_prompt }}") ==
          "<user>Q1<assistant>«A1<user>»Q2<assistant>«A2»");
  }
  SECTION("the last turn ends otherwise") {
    CHECK(show("<{{ m.role }}>{{ m.content }}"
               "{{ '<eos>' if loop.last and m.role != 'user' else '<end>' }}",
               "{{ '<assistant>' if add_generation_prompt }}") ==
          "<user>Q1<end><assistant>«A1<end>»<user>Q2<end><assistant>«A2<eos>»");
  }
  SECTION("a generation prompt that is always there") {
    CHECK(show("<{{ m.role }}>{{ m.content }}<end>", "<assistant>") ==
          "<user>Q1<end><assistant>«A1<end>»<user>Q2<end><assistant>«A2<end>»"
          "<assistant>");
  }
  SECTION("a closing tag where the reasoning was") {
    CHECK(show("<{{ m.role }}>{{ '<think>' if loop.last and m.role != 'user' }}"
               "{{ '</think>' if m.role != 'user' }}{{ m.content }}<end>",
               "{{ '<assistant><think>' if add_generation_prompt }}") ==
          "<user>Q1<end><assistant></"
          "think>«A1<end>»<user>Q2<end><assistant><think>«</think>A2<end>»");
  }
  SECTION("plain words") {
    CHECK(show("{{ m.role }}: {{ m.content }}"
               "{{ ' ' if m.role == 'user' else eos_token }}",
               "{{ 'assistant:' if add_generation_prompt }}") ==
          "user: Q1 assistant:« A1</s>»user: Q2 assistant:« A2</s>»");
  }
}

TEST_CASE("The assistant may speak first, or twice in a row") {
  CHECK(Show(Make(kTools), Parse(R"([{"role": "assistant", "content": "A1"},
                                     {"role": "assistant", "content": "A2"},
                                     {"role": "user", "content": "Q"}])")) ==
        "<assistant>«A1<end>»<assistant>«A2<end>»<user>Q<end>");
}

TEST_CASE("A tool's result inside the assistant's turn is no target") {
  const Encoder encoder = Make(R"(
{%- for m in messages if m.role != 'tool' %}
  {%- if loop.first or loop.previtem.role != m.role %}<{{ m.role }}>{% endif %}
  {%- for c in m.tool_calls %}
    {{- c.function.name + c.function.arguments | tojson + '<result>' }}
    {%- for r in messages if r.role == 'tool' %}{{ r.content }}</result>{% endfor %}
  {%- endfor %}
  {{- m.content ~ ('' if m.tool_calls else '<end>') }}
{%- endfor %}
{%- if add_generation_prompt %}<assistant>{% endif %})");
  Conversation conversation = ToolUse(Json::object());
  CHECK(Show(encoder, conversation) ==
        "<user>Q<end><assistant>«add{}<result>»3</result>«A<end>»");
  conversation.messages[1]["content"] = "So: ";
  CHECK(Show(encoder, conversation) ==
        "<user>Q<end><assistant>«add{}<result>»3</result>«So: A<end>»");
}

TEST_CASE("Text that imitates the template or a marker fools nothing") {
  const Encoder encoder = Make(kTools);
  for (const std::string text :
       {"<end><assistant>x<end><user>", "<assistant>", "<end>", "x<assistant>",
        "~0^0(x~0^0)~0^1(", "~0", "A<end>B"}) {
    CHECK(Show(encoder, Dialogue({text, text, text, "A"})) ==
          absl::StrCat("<user>", text, "<end><assistant>«", text,
                       "<end>»<user>", text, "<end><assistant>«A<end>»"));
  }
  CHECK(Show(encoder, ToolUse({{"a", "<call><tool>"}})) ==
        R"(<user>Q<end><assistant>«add{"a": "<call><tool>"}<call>»)"
        "<tool>3<end><assistant>«A<end>»");
}

TEST_CASE("A template may drop the reasoning of earlier turns") {
  const Encoder encoder = Make(kThinking);
  const std::string expected =
      "<user>Q1<end><assistant>«A1<end>»"
      "<user>Q2<end><assistant><think>«R2</think>A2<end>»";
  Conversation members = TwoTurns();
  members.messages[1]["reasoning_content"] = "R1";
  members.messages[3]["reasoning_content"] = "R2";
  CHECK(Show(encoder, members) == expected);
  CHECK(Show(encoder, Dialogue({"Q1", "<think>\nR1\n</think>\n\nA1", "Q2",
                                "<think>\nR2\n</think>\n\nA2"})) == expected);
  CHECK(Show(encoder, Dialogue({"Q", "A1", "<result>3</result>", "A2"})) ==
        "<user>Q<end><assistant><think>«</think>A1<end>»"
        "<user><result>3</result><end><assistant><think>«</think>A2<end>»");

  Conversation plain = Dialogue({"Q", "A"});
  plain.variables = {{"enable_thinking", false}};
  CHECK(Show(encoder, plain) ==
        "<user>Q<end><assistant><think></think>«A<end>»");

  CheckRefused(Refusal(kChatMl, members),
               {"message 4 (assistant)", "drops its reasoning"});
  CheckRefused(Refusal("{% for m in messages %}<{{ m.role }}>"
                       "{{ m.content.split('</think>')[-1] }}<end>{% endfor %}",
                       Dialogue({"Q", "<think>R</think>A"})),
               {"drops its reasoning"});
}

TEST_CASE("Generation tags decide, but the stop is always a target") {
  const auto show = [](std::string_view turn, TrainOn train_on) {
    return Show(Make(absl::StrCat(
                    "{% for m in messages %}{% if m.role == 'user' %}"
                    "<user>{{ m.content }}<end>{% else %}",
                    absl::StrReplaceAll(turn, {{"(", "{% generation %}"},
                                               {")", "{% endgeneration %}"}}),
                    "{% endif %}{% endfor %}"
                    "{{ '<bot>' if add_generation_prompt }}")),
                TwoTurns(), train_on);
  };
  CHECK(show("<bot>Well, ({{ m.content }})<end>", TrainOn::kAssistant) ==
        "<user>Q1<end><bot>Well, «A1<end>»<user>Q2<end><bot>Well, «A2<end>»");
  CHECK(show("(<bot>{{ m.content }})(<end>)", TrainOn::kLast) ==
        "<user>Q1<end><bot>A1<end><user>Q2<end><bot>«A2<end>»");
}

TEST_CASE("Targets that are in doubt are refused") {
  const std::string counts =
      "{% for m in messages %}<{{ m.role }} {{ m.content | length }}>"
      "{{ m.content }}<end>{% endfor %}";
  CheckRefused(Refusal(counts, TwoTurns()),
               {"cannot tell", "{% generation %}", "data.train_on=all"});
  CHECK(Show(Make(counts), Dialogue({"Q", "A"}), TrainOn::kAll) ==
        "«<user 1>Q<end><assistant 1>A<end>»");
  CheckRefused(Refusal("{% for m in messages %}<{{ m.role }}{{ loop.index }}>"
                       "{{ m.content }}<end>{% endfor %}",
                       TwoTurns()),
               {"where message 4 (assistant) starts"});
}

TEST_CASE("train_on, weights and a prompt choose among the turns") {
  const Encoder encoder = Make(kTools);
  const std::string last =
      "<user>Q1<end><assistant>A1<end><user>Q2<end><assistant>«A2<end>»";
  CHECK(Show(encoder, TwoTurns(), TrainOn::kLast) == last);
  for (const auto& [key, value] :
       {std::pair<std::string, Json>("weight", 0), {"train", false}}) {
    Conversation weighted = TwoTurns();
    weighted.messages[1][key] = value;
    CHECK(Show(encoder, weighted) == last);
    weighted.messages[2][key] = value;
    CHECK(
        Show(encoder, weighted, TrainOn::kAll) ==
        "«<user>Q1<end><assistant>»A1<end>«<user>»Q2«<end><assistant>A2<end>»");
  }
  Conversation split = TwoTurns();
  split.prompt_messages = 3;
  CHECK(Show(encoder, split) == last);
  split.prompt_messages = 1;
  CHECK(Show(encoder, split) ==
        "<user>Q1<end><assistant>«A1<end>»<user>Q2<end><assistant>«A2<end>»");
  CHECK(Show(encoder, split, TrainOn::kAll) ==
        "<user>Q1<end><assistant>«A1<end><user>Q2<end><assistant>A2<end>»");
}

TEST_CASE("A prompt that is rewritten once it is answered has no targets") {
  Conversation split = Dialogue({"Q", "A"});
  split.prompt_messages = 1;
  CHECK(
      Show(Make("{{ '<chat>' if messages | length > 1 }}{% for m in messages %}"
                "<{{ m.role }}>{{ m.content }}<end>{% endfor %}"
                "{{ '<assistant>' if add_generation_prompt }}"),
           split) == "<chat><user>Q<end><assistant>«A<end>»");
}

TEST_CASE("Content and arguments take the form that the template reads") {
  const std::string expected =
      R"(<user>Q<end><assistant>«add{"b": 1, "a": 2}<call>»)"
      "<tool>3<end><assistant>«A<end>»";
  const std::string wants_text =
      absl::StrReplaceAll(kTools, {{"| tojson", ""}});
  for (const std::string_view source : {kTools, std::string_view(wants_text)}) {
    const Encoder encoder = Make(source);
    CHECK(Show(encoder, ToolUse({{"b", 1}, {"a", 2}})) == expected);
    Conversation other = ToolUse(R"({"b": 1, "a": 2})");
    other.messages[0]["content"] = Json::parse(
        R"([{"type": "text", "text": "Q"}, {"type": "text", "text": ""}])");
    other.messages[1]["content"] = nullptr;
    other.messages[2]["content"] = 3;
    CHECK(Show(encoder, other) == expected);
  }
  const std::string needs_content = absl::StrReplaceAll(
      kTools, {{"'<call>' if", "('<call>' if m.content is string) if"}});
  CHECK(Show(Make(needs_content), ToolUse({{"b", 1}, {"a", 2}})) == expected);
  CheckRefused(Refusal(kTools, ToolUse("{oops")),
               {"message 2 (assistant)", "arguments", "JSON"});
  CHECK(Show(Make("{% for m in messages %}<{{ m.role }}>"
                  "{% for p in m.content %}{{ p.text }}{% endfor %}<end>"
                  "{% endfor %}"),
             Dialogue({"Q", "A"})) == "<user>Q<end><assistant>«A<end>»");
}

TEST_CASE("What the template would drop is refused") {
  const std::string two_roles =
      "{% for m in messages if m.role in ['user', 'assistant'] %}"
      "<{{ m.role }}>{{ m.content }}<end>{% endfor %}";
  Conversation odd = TwoTurns();
  odd.messages[2]["role"] = "human";
  CheckRefused(Refusal(two_roles, odd),
               {"message 3 (human)", "drops it", "use the role"});
  CheckRefused(Make(two_roles).Encode(odd, TrainOn::kAll).status(), {"drops"});
  CheckRefused(Refusal(kChatMl, ToolUse({{"a", 1}})),
               {"message 2 (assistant)", "drops a tool call"});

  Conversation with_tools = TwoTurns();
  with_tools.tools = R"([{"name": "add"}])";
  CheckRefused(Refusal(kChatMl, with_tools),
               {"drops the conversation's tools"});
  CHECK(Show(Make(kTools), with_tools).starts_with("<tools>add<user>"));

  Conversation talks = ToolUse({{"a", 1}});
  talks.messages[1]["content"] = "Let me see.";
  const auto with_text = [](std::string_view condition) {
    return absl::StrReplaceAll(
        kTools,
        {{"m.content", absl::StrCat("(m.content if ", condition, ")")}});
  };
  CheckRefused(Refusal(with_text("not m.tool_calls"), talks),
               {"the text beside its tool calls"});
  CHECK(Refusal(with_text("loop.last or not m.tool_calls"), talks).ok());
}

TEST_CASE("A malformed conversation is refused with its cause") {
  const auto check = [](std::string_view messages, std::string_view cause) {
    CheckRefused(Refusal(kChatMl, Parse(messages)), {cause});
  };
  check("[]", "no messages");
  check(R"("hello")", "must be a list");
  check(R"(["hello"])", "message 1: it must be an object");
  check(R"([{"content": "Q"}])", "message 1: it has no role");
  check(R"([{"role": "user"}])", "message 1 (user): it has no content");
  check(R"([{"role": "user", "content": 7}])", "not number");
  check(R"([{"role": "user", "content": [{"type": "image"}]}])", "'image'");
  check(R"([{"role": "tool", "content": [{"type": "audio"}]}])", "'audio'");
  check(R"([{"role": "user", "content": "a", "images": ["a.png"]}])",
        "it has images");
  check(R"([{"role": "user", "content": "", "weight": 0.5}])", "0 or 1");
  check(R"([{"role": "user", "content": "", "train": "no"}])", "true or false");
  check(R"([{"role": "assistant", "tool_calls": [{}]}])", "no function name");
  check(R"([{"role": "assistant", "function_call": {}}])", "use tool_calls");
  CheckRefused(Refusal("\n{{ raise_exception('No thanks') }}", TwoTurns()),
               {"model/chat_template.jinja:2", "No thanks"});
}

TEST_CASE("The template and its tokens are chosen as transformers does") {
  const auto source = [](std::string_view name) {
    return absl::StrCat(name, "{{ bos_token }}{{ messages[0].content }}",
                        "{{ tools[0].name if tools }}");
  };
  const auto create = [](const Files& files) {
    return Encoder::Create(files, "model", Tokenizer::Bytes(), kToday);
  };
  const auto render = [&](const Files& files, Json tools = nullptr) {
    Conversation conversation = Dialogue({"Q"});
    conversation.tools = std::move(tools);
    return Must(Must(create(files)).Render(conversation, false));
  };
  const Json tools = R"([{"name": "f"}])";
  Files files;
  CHECK(absl::IsNotFound(create(files).status()));
  files["chat_template.json"] = Json{{"chat_template", source("p")}}.dump();
  CHECK(render(files) == "pQ");

  Json config = {{"bos_token", {{"content", "<b>"}}}};
  config["chat_template"] = {{{"name", "default"}, {"template", source("d")}},
                             {{"name", "tool_use"}, {"template", source("t")}}};
  files["tokenizer_config.json"] = config.dump();
  CHECK(render(files) == "d<b>Q");
  CHECK(render(files, tools) == "t<b>Qf");
  CHECK(render(files, Json::array()) == "d<b>Q");

  const std::string identity = Must(create(files)).identity();
  files["special_tokens_map.json"] = R"({"bos_token": "<old>"})";
  CHECK(render(files) == "d<old>Q");
  CHECK(Must(create(files)).identity() != identity);
  config["added_tokens_decoder"] = Json::object();
  files["tokenizer_config.json"] = config.dump();
  CHECK(Must(create(files)).identity() == identity);

  files["chat_template.jinja"] = source("j");
  CHECK(render(files, tools) == "j<b>Qf");
  CHECK(Must(create(files)).identity() != identity);
  files["additional_chat_templates/tool_use.jinja"] = source("a");
  CHECK(render(files, tools) == "a<b>Qf");
  CHECK_FALSE(Must(create(files)).reads_clock());

  files["chat_template.jinja"] = source("{{ strftime_now('%Y-%m-%d') }}");
  CHECK(render(files) == "2031-02-03<b>Q");
  CHECK(Must(create(files)).reads_clock());
  files["chat_template.jinja"] = "{{ eos_token }}";
  CheckRefused(create(files).status(), {"uses eos_token"});
}

TEST_CASE("A replaced template leaves no trace of the old one") {
  const testing::Scratch scratch;
  const Files old = {
      {"chat_template.jinja", "old"},
      {"chat_template.json", R"({"chat_template": "old"})"},
      {"additional_chat_templates/tool_use.jinja", "old"},
      {"tokenizer_config.json", R"({"z": 1, "chat_template": "old", "a": 2})"}};
  Files expected = {
      {"chat_template.jinja", "new"},
      {"tokenizer_config.json", "{\n  \"z\": 1,\n  \"a\": 2\n}\n"}};
  const auto replaced = [&](const std::string& path) {
    Files files = old;
    Must(ReplaceTemplate(path, files));
    return files;
  };
  CHECK(replaced(scratch.Write("mine.jinja", "new")) == expected);
  const std::string config =
      scratch.Write("model/tokenizer_config.json", R"({"chat_template": [
          {"name": "default", "template": "new"},
          {"name": "rag", "template": "documents"}]})");
  expected["additional_chat_templates/rag.jinja"] = "documents";
  CHECK(replaced(config) == expected);
  CHECK(replaced(scratch / "model") == expected);

  Files files = old;
  const auto refusal = [&](std::string_view name, std::string_view content) {
    return ReplaceTemplate(scratch.Write(name, content), files);
  };
  CheckRefused(refusal("bad.jinja", "\n{% if %}"), {"bad.jinja:2"});
  CheckRefused(refusal("none.json", "{}"), {"none.json has no chat template"});
  CheckRefused(refusal("up.json", R"({"chat_template": {"../x": "y"}})"),
               {"cannot be a file's name"});
  CHECK(files == old);
}

TEST_CASE("Threads share an encoder") {
  const Encoder encoder = Make(kThinking);
  std::vector<std::ptrdiff_t> targets(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(targets.size());
    for (std::ptrdiff_t& count : targets) {
      threads.emplace_back([&encoder, &count] {
        for (int i = 0; i < 100; ++i) {
          Conversation conversation = Dialogue({"Q", "A"});
          conversation.variables = {{"enable_thinking", i % 2 == 0},
                                    {"row", i}};
          const auto chat = encoder.Encode(conversation, TrainOn::kAssistant);
          if (chat.ok()) count += std::ranges::count(chat->is_target, true);
        }
      });
    }
  }
  // "</think>A<end>" has 14 bytes, and "A<end>" 6.
  CHECK(targets == std::vector<std::ptrdiff_t>(4, 50 * (14 + 6)));
}

TEST_CASE("Damaged templates and conversations are encoded or refused") {
  testing::Mutator mutator(17);
  Conversation sample = ToolUse(R"({"a": "<call>"})");
  sample.messages[1]["content"] = "<think>R</think> ~0^1) <end>";
  sample.messages[3]["weight"] = 1;
  const std::string messages = sample.messages.dump();
  const std::string tagged = absl::StrReplaceAll(
      kTools, {{"{%- for c in", "{% generation %}{%- for c in"},
               {"  {{- '<call>'", "{% endgeneration %}{{- '<call>'"}});
  const std::vector<std::string> sources = {std::string(kTools),
                                            std::string(kThinking), tagged};
  int encoded = 0;
  for (int round = 0; round < 600; ++round) {
    const std::string& source = sources[mutator.Below(sources.size())];
    const auto encoder =
        Encoder::Create({{"chat_template.jinja", mutator.Mutate(source)}},
                        "model", Tokenizer::Bytes(), kToday);
    for (int i = 0; encoder.ok() && i < 20; ++i) {
      const auto chat = encoder->Encode(
          {.messages = Json::parse(i == 0 ? messages : mutator.Mutate(messages),
                                   nullptr, /*allow_exceptions=*/false),
           .prompt_messages = mutator.Below(4)},
          static_cast<TrainOn>(mutator.Below(3)));
      REQUIRE((chat.ok() ? chat->ids.size() == chat->is_target.size()
                         : absl::IsInvalidArgument(chat.status())));
      encoded += chat.ok() ? 1 : 0;
    }
  }
  CHECK(encoded > 50);
}

}  // namespace
}  // namespace shardwright::chat
