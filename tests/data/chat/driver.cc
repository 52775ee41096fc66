// Serves tools/check_templates.py. Each line of input has a model's files and
// some conversations, and each line of output has what became of them.

#include <cstddef>
#include <iostream>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "shardwright/base/status.h"
#include "shardwright/data/chat/encoder.h"
#include "shardwright/data/jinja/template.h"

namespace shardwright::chat {
namespace {

absl::CivilSecond Now() {
  return absl::ToCivilSecond(absl::Now(), absl::LocalTimeZone());
}

// The interpreter alone, with the conversation exactly as it is given.
absl::StatusOr<Json> Interpret(const Files& files, const Json& chat) {
  SW_ASSIGN_OR_RETURN(
      const jinja::Template parsed,
      jinja::Template::Parse(files.at("chat_template.jinja"), "template"));
  Json variables = Json::parse(files.at("tokenizer_config.json"));
  variables["documents"] = nullptr;
  for (const char* name : {"messages", "tools", "add_generation_prompt"}) {
    variables[name] = chat[name];
  }
  variables.update(chat["variables"]);
  SW_ASSIGN_OR_RETURN(const jinja::Rendering rendering,
                      parsed.Render(variables, {.now = Now()}));
  return Json(rendering.text);
}

absl::StatusOr<Json> Encode(const absl::StatusOr<Encoder>& encoder,
                            const Json& chat, size_t prompt_messages) {
  SW_RETURN_IF_ERROR(encoder.status());
  SW_ASSIGN_OR_RETURN(const EncodedChat encoded,
                      encoder->Encode({.messages = chat["messages"],
                                       .tools = chat["tools"],
                                       .variables = chat["variables"],
                                       .prompt_messages = prompt_messages},
                                      TrainOn::kAssistant));
  return Json{{"ids", encoded.ids}, {"targets", encoded.is_target}};
}

Json Report(const absl::StatusOr<Json>& result) {
  if (result.ok()) return {{"value", *result}};
  return {{"error", result.status().message()}};
}

absl::StatusOr<Json> Serve(const Json& request) {
  const auto files = request["files"].get<Files>();
  SW_ASSIGN_OR_RETURN(
      const text::Tokenizer tokenizer,
      text::Tokenizer::Parse(files.at("tokenizer.json"), "tokenizer.json"));
  const absl::StatusOr<Encoder> encoder =
      Encoder::Create(files, "model", tokenizer, absl::CivilDay(Now()));
  Json reply = Json::array();
  for (const Json& chat : request["chats"]) {
    reply.push_back(
        {{"text", Report(Interpret(files, chat))},
         {"chat", Report(Encode(encoder, chat, 0))},
         {"completion",
          Report(Encode(encoder, chat, chat["messages"].size() - 1))}});
  }
  return reply;
}

}  // namespace
}  // namespace shardwright::chat

// NOLINTNEXTLINE(bugprone-exception-escape): only our script writes requests.
int main() {
  namespace chat = shardwright::chat;
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << chat::Report(chat::Serve(chat::Json::parse(line))) << '\n'
              << std::flush;
  }
}
