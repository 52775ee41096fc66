#include "shardwright/data/chat/renderer.h"

#include "shardwright/base/status.h"

namespace shardwright::chat {
namespace {

// Mistral's templates insist on nine letters or digits.
constexpr std::string_view kCallId = "call00001";

Json ProbeTools() {
  Json tools = Json::parse(R"([{"type": "function", "function": {
      "name": "", "description": "Looks up a key.", "parameters": {
        "type": "object",
        "properties": {"key": {"type": "string", "description": "The key."}},
        "required": ["key"]}}}])");
  tools[0]["function"]["name"] = Probe::kFunction;
  return tools;
}

}  // namespace

absl::StatusOr<jinja::Template> ParseTemplate(const TemplateSource& source) {
  auto parsed = jinja::Template::Parse(source.text, source.place);
  if (!parsed.ok()) return Invalid(parsed.status().message());
  return parsed;
}

Json Renderer::Inputs(Conversation conversation) const {
  Json inputs = special_tokens_;
  // An ordered object copies its members when it grows, so the large ones get
  // their values last.
  for (const char* name : {"documents", "tools", "messages"}) {
    inputs[name] = nullptr;
  }
  inputs["add_generation_prompt"] = false;
  for (const auto& [name, value] : conversation.variables.items()) {
    inputs[name] = std::move(value);
  }
  inputs["tools"] = std::move(conversation.tools);
  inputs["messages"] = std::move(conversation.messages);
  return inputs;
}

absl::StatusOr<Rendering> Renderer::Render(const Json& inputs) const {
  auto output = template_.Render(inputs, {.now = today_});
  if (!output.ok()) return Invalid(output.status().message());
  Rendering rendering{.text = std::move(output->text)};
  for (const jinja::Span span : output->generation) {
    if (span.begin < span.end) {
      rendering.generation.push_back({span.begin, span.end});
    }
  }
  return rendering;
}

Json Probe::Message(std::string_view role, Json content) {
  return {{"role", role}, {"content", std::move(content)}};
}

Json Probe::Call() {
  Json call = {{"id", kCallId}, {"type", "function"}};
  call["function"]["name"] = kFunction;
  call["function"]["arguments"]["key"] = kArgument;
  return {{"role", "assistant"}, {"tool_calls", Json::array({call})}};
}

Json Probe::Result(Json content) {
  Json message = Message("tool", std::move(content));
  message["name"] = kFunction;
  message["tool_call_id"] = kCallId;
  return message;
}

std::optional<std::string> Probe::Render(const std::vector<Json>& messages,
                                         bool add_generation_prompt) const {
  Json inputs =
      renderer_->Inputs({.messages = messages, .variables = *variables_});
  inputs["add_generation_prompt"] = add_generation_prompt;
  for (const bool with_system : {false, true}) {
    if (with_system) {
      Json& list = inputs["messages"];
      list.insert(list.begin(), Message("system", kSystem));
    }
    for (const bool with_tools : {false, true}) {
      inputs["tools"] = with_tools ? ProbeTools() : Json();
      if (auto rendering = renderer_->Render(inputs); rendering.ok()) {
        return std::move(rendering->text);
      }
    }
  }
  return std::nullopt;
}

}  // namespace shardwright::chat
