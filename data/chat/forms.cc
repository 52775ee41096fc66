#include "shardwright/data/chat/forms.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "shardwright/base/status.h"
#include "shardwright/data/chat/messages.h"

namespace shardwright::chat {
namespace {

constexpr std::string_view kFirstPart = "7302001";
constexpr std::string_view kSecondPart = "7302002";

Json TextPart(Json text) {
  return {{"type", "text"}, {"text", std::move(text)}};
}

bool Shows(const std::optional<std::string>& text, std::string_view part) {
  return text && absl::StrContains(*text, part);
}

Json& ArgumentsOf(Json& message) {
  return message["tool_calls"][0]["function"]["arguments"];
}

// The text of a probe's call, if it shows the call with no trace of Python.
std::optional<std::string> RenderCall(const Probe& probe, const Json& question,
                                      const std::optional<Json>& content,
                                      bool arguments_as_text) {
  Json call = Probe::Call();
  if (content) call["content"] = *content;
  if (arguments_as_text) ArgumentsOf(call) = ToJsonText(ArgumentsOf(call));
  std::optional<std::string> text = probe.Render({question, call});
  if (!Shows(text, Probe::kQuestion)) return std::nullopt;
  text = text.value_or("").substr(text.value_or("").find(Probe::kQuestion));
  if (!Shows(text, Probe::kArgument) || Shows(text, "None") ||
      Shows(text, "{'key'")) {
    return std::nullopt;
  }
  return text;
}

std::string_view EndOfCall(std::string_view text) {
  return text.substr(text.rfind(Probe::kArgument));
}

}  // namespace

Forms::ContentForms Forms::LearnContent(const Probe& probe,
                                        std::vector<Json> before, Json message,
                                        const std::vector<Json>& after) {
  const size_t index = before.size();
  std::vector<Json> messages = std::move(before);
  messages.push_back(std::move(message));
  messages.insert(messages.end(), after.begin(), after.end());

  messages[index]["content"] = kFirstPart;
  const bool text = Shows(probe.Render(messages), kFirstPart);
  messages[index]["content"] =
      Json::array({TextPart(kFirstPart), TextPart(kSecondPart)});
  const std::optional<std::string> listed = probe.Render(messages);
  const bool first = Shows(listed, kFirstPart) && !Shows(listed, "'text'") &&
                     !Shows(listed, "\"text\"");
  return {.text = text || !first, .parts = first && Shows(listed, kSecondPart)};
}

void Forms::LearnCalls(const Probe& probe, const Json& question) {
  const std::vector<std::optional<Json>> no_contents = {
      std::nullopt, std::make_optional<Json>(nullptr),
      std::make_optional<Json>("")};
  for (const bool as_text : {false, true}) {
    const auto with_empty_text =
        RenderCall(probe, question, no_contents.back(), as_text);
    for (const std::optional<Json>& content : no_contents) {
      const auto text = RenderCall(probe, question, content, as_text);
      // Some templates end a turn only if it has content.
      if (!text || (with_empty_text &&
                    EndOfCall(*text) != EndOfCall(*with_empty_text))) {
        continue;
      }
      no_content_ = content;
      argument_objects_ = !as_text;
      argument_text_ = RenderCall(probe, question, content, true) == text;
      empty_text_with_calls_ = with_empty_text.has_value();
      return;
    }
  }
}

Forms Forms::Learn(const Probe& probe) {
  Forms forms;
  forms.user_ = LearnContent(probe, {}, Probe::Message("user", ""), {});
  const Json question = forms.Adapted(Probe::Message("user", Probe::kQuestion));
  const std::vector<Json> asked(1, question);
  forms.system_ = LearnContent(probe, {}, Probe::Message("system", ""), asked);
  forms.assistant_ =
      LearnContent(probe, asked, Probe::Message("assistant", ""), {});
  forms.LearnCalls(probe, question);
  const Json call = forms.Adapted(Probe::Call());
  forms.tool_ = LearnContent(probe, {question, call}, Probe::Result(""), {});
  const std::optional<std::string> text = probe.Render(
      {question, call, Probe::Result(Json::object({{"key", Probe::kResult}}))});
  forms.result_objects_ = Shows(text, Probe::kResult) && !Shows(text, "{'key'");
  return forms;
}

void Forms::AdaptContent(Json& message) const {
  if (HasCalls(message) &&
      (!message.contains("content") ||
       (!empty_text_with_calls_ && IsEmptyText(message["content"])))) {
    if (no_content_) {
      message["content"] = *no_content_;
    } else {
      message.erase("content");
    }
    return;
  }
  const std::string& role = RoleOf(message);
  ContentForms forms = tool_;
  if (role == "user") forms = user_;
  if (role == "assistant") forms = assistant_;
  if (role == "system" || role == "developer") forms = system_;

  Json& content = message["content"];
  if (IsParts(content)) {
    if (forms.parts) return;
    std::string joined;
    for (const Json& part : content) {
      joined += part["text"].get_ref<const std::string&>();
    }
    content = std::move(joined);
  } else if (!content.is_string() &&
             !(result_objects_ && content.is_object())) {
    content = ToJsonText(content);
  }
  if (content.is_string() && !forms.text) {
    content = Json::array({TextPart(std::move(content))});
  }
}

absl::Status Forms::AdaptArguments(Json& arguments) const {
  if (!arguments.is_string()) {
    if (!argument_objects_) arguments = ToJsonText(arguments);
  } else if (!argument_text_) {
    auto parsed = ParseEmbedded(arguments.get_ref<const std::string&>());
    if (!parsed.ok()) {
      return WithContext(parsed.status(),
                         "the arguments of a tool call must be JSON");
    }
    arguments = *std::move(parsed);
  }
  return absl::OkStatus();
}

absl::Status Forms::Adapt(Json& message) const {
  AdaptContent(message);
  if (!HasCalls(message)) return absl::OkStatus();
  for (Json& call : message["tool_calls"]) {
    SW_RETURN_IF_ERROR(AdaptArguments(FunctionOf(call)["arguments"]));
  }
  return absl::OkStatus();
}

Json Forms::Adapted(Json message) const {
  Adapt(message).IgnoreError();
  return message;
}

}  // namespace shardwright::chat
