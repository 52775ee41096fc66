#include "shardwright/data/chat/messages.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "shardwright/base/status.h"
#include "shardwright/io/json.h"

namespace shardwright::chat {
namespace {

constexpr std::array<std::string_view, 3> kTextParts = {"text", "input_text",
                                                        "output_text"};
constexpr std::array<std::string_view, 8> kMediaParts = {
    "image",     "image_url",   "input_image", "audio",
    "audio_url", "input_audio", "video",       "video_url"};

// Empty unless `object` has a string under `key`.
std::string_view StringAt(const Json& object, std::string_view key) {
  const auto member = object.find(key);
  if (member == object.end() || !member->is_string()) return {};
  return member->get_ref<const std::string&>();
}

bool IsTextPart(const Json& part) {
  return std::ranges::count(kTextParts, StringAt(part, "type")) > 0 &&
         part.contains("text") && part["text"].is_string();
}

bool IsMediaPart(const Json& part) {
  return std::ranges::count(kMediaParts, StringAt(part, "type")) > 0;
}

std::string Printable(std::string_view text) {
  return absl::Utf8SafeCEscape(text.substr(0, 60));
}

absl::Status NormalizeParts(Json& parts) {
  for (Json& part : parts) {
    if (IsTextPart(part)) {
      part["type"] = "text";
      continue;
    }
    const std::string_view type = StringAt(part, "type");
    if (type.empty() || type == "text") {
      return Invalid(
          R"(each part of its content must be {"type": "text", "text": ...})");
    }
    return Invalid("its content has a part of type '", Printable(type),
                   "', and only text can be trained on");
  }
  return absl::OkStatus();
}

absl::Status NormalizeContent(Json& message) {
  const auto content = message.find("content");
  if (content == message.end() || content->is_null()) {
    if (!HasCalls(message)) return Invalid("it has no content");
    message.erase("content");
    return absl::OkStatus();
  }
  if (content->is_string()) return absl::OkStatus();
  const bool is_result =
      RoleOf(message) == "tool" || RoleOf(message) == "ipython";
  if (content->is_array() && (!is_result || IsParts(*content) ||
                              std::ranges::any_of(*content, IsMediaPart))) {
    if (content->empty()) *content = "";
    return content->is_array() ? NormalizeParts(*content) : absl::OkStatus();
  }
  if (is_result) return absl::OkStatus();
  return Invalid("its content must be a string or a list of parts, not ",
                 content->type_name());
}

absl::Status NormalizeCalls(Json& message) {
  if (message.contains("function_call") &&
      !message["function_call"].is_null()) {
    return Invalid("templates do not read function_call; use tool_calls");
  }
  const auto calls = message.find("tool_calls");
  if (calls == message.end()) return absl::OkStatus();
  if (calls->is_string() && !IsEmptyText(*calls)) {
    auto parsed = ParseEmbedded(calls->get_ref<const std::string&>());
    if (!parsed.ok()) return WithContext(parsed.status(), "tool_calls");
    *calls = *std::move(parsed);
  }
  if (calls->empty() || IsEmptyText(*calls)) {
    message.erase("tool_calls");
    return absl::OkStatus();
  }
  if (!calls->is_array()) return Invalid("its tool_calls must be a list");
  if (!IsAssistant(message)) {
    return Invalid("only the assistant's messages may have tool_calls");
  }
  for (Json& call : *calls) {
    Json& function = FunctionOf(call);
    if (StringAt(function, "name").empty()) {
      return Invalid("one of its tool calls has no function name");
    }
    Json& arguments = function["arguments"];
    if (arguments.is_null() || IsEmptyText(arguments))
      arguments = Json::object();
  }
  return absl::OkStatus();
}

absl::Status CheckWeight(const Json& message) {
  if (const auto weight = message.find("weight");
      weight != message.end() && *weight != 0 && *weight != 1) {
    return Invalid("its weight must be 0 or 1, not ",
                   Printable(ToJsonText(*weight)));
  }
  if (const auto train = message.find("train");
      train != message.end() && !train->is_boolean()) {
    return Invalid("its train must be true or false, not ",
                   Printable(ToJsonText(*train)));
  }
  return absl::OkStatus();
}

// Some formats put media beside a message's content, where a template would
// pass over them.
absl::Status RefuseMedia(const Json& message) {
  for (const char* key :
       {"image", "images", "audio", "audios", "video", "videos"}) {
    if (const auto media = message.find(key);
        media != message.end() && !media->empty() && !IsEmptyText(*media)) {
      return Invalid("it has ", key, ", and only text can be trained on");
    }
  }
  return absl::OkStatus();
}

absl::Status NormalizeMessage(Json& message) {
  if (!message.is_object()) {
    return Invalid("it must be an object with a role and content, not ",
                   message.type_name());
  }
  if (StringAt(message, "role").empty()) return Invalid("it has no role");
  SW_RETURN_IF_ERROR(RefuseMedia(message));
  SW_RETURN_IF_ERROR(NormalizeCalls(message));
  SW_RETURN_IF_ERROR(NormalizeContent(message));
  return CheckWeight(message);
}

absl::Status NormalizeTools(Json& tools) {
  if (IsEmptyText(tools)) tools = nullptr;
  if (tools.is_string()) {
    auto parsed = ParseEmbedded(tools.get_ref<const std::string&>());
    if (!parsed.ok()) return WithContext(parsed.status(), "tools");
    tools = *std::move(parsed);
  }
  // For an empty list, Llama's template would describe how to call tools.
  if (tools.empty()) tools = nullptr;
  if (tools.is_null()) return absl::OkStatus();
  if (!tools.is_array() || !std::ranges::all_of(tools, &Json::is_object)) {
    return Invalid("tools must be a list of JSON schemas");
  }
  return absl::OkStatus();
}

absl::Status CheckVariables(const Json& variables) {
  if (!variables.is_null() && !variables.is_object()) {
    return Invalid("chat_template_kwargs must be an object, not ",
                   variables.type_name());
  }
  for (const char* name : {"messages", "tools", "add_generation_prompt"}) {
    if (variables.contains(name)) {
      return Invalid("chat_template_kwargs may not set ", name);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Normalize(Conversation& conversation) {
  Json& messages = conversation.messages;
  if (!messages.is_array()) {
    return Invalid("messages must be a list, not ", messages.type_name());
  }
  if (messages.empty()) return Invalid("the conversation has no messages");
  if (conversation.prompt_messages >= messages.size()) {
    return Invalid("the completion has no messages");
  }
  for (size_t i = 0; i < messages.size(); ++i) {
    if (absl::Status status = NormalizeMessage(messages[i]); !status.ok()) {
      return WithContext(status, NameMessage(messages, i));
    }
  }
  SW_RETURN_IF_ERROR(NormalizeTools(conversation.tools));
  return CheckVariables(conversation.variables);
}

const std::string& RoleOf(const Json& message) {
  return message["role"].get_ref<const std::string&>();
}

bool IsAssistant(const Json& message) { return RoleOf(message) == "assistant"; }

bool HasCalls(const Json& message) { return message.contains("tool_calls"); }

bool IsTrained(const Json& message) {
  return message.value("weight", 1) != 0 && message.value("train", true);
}

bool IsEmptyText(const Json& value) {
  return value.is_string() && value.get_ref<const std::string&>().empty();
}

bool IsParts(const Json& content) {
  return content.is_array() && !content.empty() &&
         std::ranges::all_of(content, IsTextPart);
}

std::string NameMessage(const Json& messages, size_t index) {
  const std::string_view role = StringAt(messages[index], "role");
  if (role.empty()) return absl::StrCat("message ", index + 1);
  return absl::StrCat("message ", index + 1, " (", Printable(role), ")");
}

absl::StatusOr<Json> ParseEmbedded(std::string_view text) {
  // That parser bounds the depth and explains mistakes, but it sorts the keys.
  SW_RETURN_IF_ERROR(io::ParseJson(text).status());
  return Json::parse(text);
}

std::string ToJsonText(const Json& value) {
  // A line break in a string is escaped, so each one here is between values.
  return absl::StrReplaceAll(value.dump(0, ' ', /*ensure_ascii=*/false,
                                        Json::error_handler_t::replace),
                             {{",\n", ", "}, {"\n", ""}});
}

}  // namespace shardwright::chat
