#include "shardwright/data/encoding/conversations.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "shardwright/base/status.h"

namespace shardwright::data {
namespace {

// The roles of ShareGPT and its kin, and what templates call them.
constexpr auto kRoles =
    std::to_array<std::pair<std::string_view, std::string_view>>({
        {"system", "system"},
        {"developer", "developer"},
        {"user", "user"},
        {"human", "user"},
        {"assistant", "assistant"},
        {"gpt", "assistant"},
        {"ai", "assistant"},
        {"chatgpt", "assistant"},
        {"bing", "assistant"},
        {"bard", "assistant"},
        {"bot", "assistant"},
        {"model", "assistant"},
        {"tool", "tool"},
        {"observation", "tool"},
        {"function_response", "tool"},
    });

RowJson MakeMessage(std::string_view role, std::string_view content) {
  RowJson message = RowJson::object();
  message["role"] = role;
  message["content"] = content;
  return message;
}

// ShareGPT has a call, or a list of calls, as JSON text in a turn of its own.
absl::Status ConvertFunctionCall(RowJson& message) {
  RowJson& content = message["content"];
  RowJson functions = content.is_string()
                          ? ParseCell(content.get_ref<const std::string&>())
                          : content;
  if (functions.is_object()) functions = RowJson::array({std::move(functions)});
  const auto is_call = [](const RowJson& function) {
    return function.contains("name");
  };
  if (!functions.is_array() || !std::ranges::all_of(functions, is_call)) {
    return Invalid("is a function_call of ", ShowValue(content),
                   ", which must be JSON with a name and arguments");
  }
  content = "";
  message["role"] = "assistant";
  RowJson& calls = message["tool_calls"];
  calls = RowJson::array();
  for (RowJson& function : functions) {
    calls.push_back({{"type", "function"}, {"function", std::move(function)}});
  }
  return absl::OkStatus();
}

// Turns the messages of a file into those that templates read.
class MessageReader {
 public:
  MessageReader(const ColumnNames& names, ColumnUsage& usage)
      : names_(names), usage_(usage) {}

  absl::Status AppendAll(std::string_view column, RowJson& list,
                         RowJson& messages) {
    if (!list.is_array()) {
      const bool is_python =
          list.is_string() &&
          list.get_ref<const std::string&>().starts_with("[{'");
      return Invalid(column, " is ", ShowValue(list),
                     ", and must be a list of messages",
                     is_python ? "; that is Python's notation, so write the "
                                 "cell with json.dumps, or save as Parquet"
                               : "");
    }
    if (list.empty()) return Invalid(column, " has no message");
    for (size_t i = 0; i < list.size(); ++i) {
      const absl::Status status = Convert(list[i]);
      if (!status.ok()) return Invalid(column, "[", i, "] ", status.message());
      messages.push_back(std::move(list[i]));
    }
    return absl::OkStatus();
  }

 private:
  std::string_view OurKey(const std::string& key) {
    for (const auto& [ours, other] :
         {std::pair("role", "from"), std::pair("content", "value")}) {
      if (const auto given = names_.find(ours);
          given != names_.end() && absl::EqualsIgnoreCase(key, given->second)) {
        ColumnUsage::AddName(key, usage_.read);
        return ours;
      }
      if (absl::EqualsIgnoreCase(key, ours) ||
          absl::EqualsIgnoreCase(key, other))
        return ours;
    }
    return key;
  }

  absl::Status Convert(RowJson& message) {
    constexpr size_t kMostKeys = 256;
    if (!message.is_object() || message.size() > kMostKeys) {
      return Invalid("is ", ShowValue(message),
                     ", and a message is an object with a role and content");
    }
    // A table fills in null for each key that only other messages have.
    RowJson::object_t members;
    members.reserve(message.size());
    for (auto& [key, value] : message.get_ref<RowJson::object_t&>()) {
      if (value.is_null()) continue;
      const std::string_view ours = OurKey(key);
      if (!members.emplace(ours, std::move(value)).second)
        return Invalid("gives its ", ours, " twice");
    }
    message = std::move(members);
    const auto role = message.find("role");
    if (role == message.end() || !role->is_string()) {
      return Invalid("is ", ShowValue(message),
                     ", which has no role; data.columns={role: NAME, content: "
                     "NAME} gives other keys");
    }
    const std::string name = absl::AsciiStrToLower(
        absl::StripAsciiWhitespace(role->get_ref<const std::string&>()));
    if (name == "function_call") return ConvertFunctionCall(message);
    const auto* const known = std::ranges::find(
        kRoles, name, [](const auto& pair) { return pair.first; });
    if (known != kRoles.end()) {
      *role = known->second;
    } else {
      ColumnUsage::AddName(role->get_ref<const std::string&>(),
                           usage_.other_roles);
    }
    return absl::OkStatus();
  }

  const ColumnNames& names_;
  ColumnUsage& usage_;
};

absl::StatusOr<chat::Conversation> Complete(Columns& row, RowJson messages,
                                            size_t prompt_messages = 0) {
  // A chat's own system message goes before the column, which then shows as
  // unread.
  if (messages.front()["role"] != "system") {
    SW_ASSIGN_OR_RETURN(const std::string_view system, row.ReadText("system"));
    if (!system.empty()) {
      messages.insert(messages.begin(), MakeMessage("system", system));
      if (prompt_messages > 0) ++prompt_messages;
    }
  }
  chat::Conversation conversation;
  conversation.messages = std::move(messages);
  conversation.tools = std::move(row.Read("tools"));
  conversation.variables = std::move(row.Read("chat_template_kwargs"));
  conversation.prompt_messages = prompt_messages;
  return conversation;
}

// Reads earlier turns, given as pairs of a question and its answer.
absl::Status AppendHistory(const RowJson& history, RowJson& messages) {
  const auto is_pair = [](const RowJson& pair) {
    return pair.is_array() && pair.size() == 2 && pair[0].is_string() &&
           pair[1].is_string();
  };
  if (history.is_null()) return absl::OkStatus();
  if (!history.is_array() || !std::ranges::all_of(history, is_pair)) {
    return Invalid("history is ", ShowValue(history),
                   ", and must be a list of [question, answer] pairs");
  }
  for (const RowJson& pair : history) {
    messages.push_back(
        MakeMessage("user", pair[0].get_ref<const std::string&>()));
    messages.push_back(
        MakeMessage("assistant", pair[1].get_ref<const std::string&>()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<chat::Conversation> ReadMessages(Columns& row,
                                                std::string_view column,
                                                const ColumnNames& names,
                                                ColumnUsage& usage) {
  RowJson messages = RowJson::array();
  SW_RETURN_IF_ERROR(MessageReader(names, usage)
                         .AppendAll(column, row.Read(column), messages));
  return Complete(row, std::move(messages));
}

absl::StatusOr<chat::Conversation> ReadPromptMessages(Columns& row,
                                                      const ColumnNames& names,
                                                      ColumnUsage& usage) {
  SW_ASSIGN_OR_RETURN(RowJson messages,
                      ReadTurns(row, "prompt", "user", names, usage));
  const size_t prompt_messages = messages.size();
  SW_ASSIGN_OR_RETURN(RowJson completion,
                      ReadTurns(row, "completion", "assistant", names, usage));
  for (RowJson& message : completion) messages.push_back(std::move(message));
  const RowJson& opening = messages[prompt_messages];
  if (opening == messages[prompt_messages - 1] || opening == messages[0] ||
      opening["role"] == "system") {
    return Invalid(
        "the completion repeats the prompt or has a system message, so it is a "
        "whole chat; read it as "
        "one with data.columns={messages: NAME}");
  }
  return Complete(row, std::move(messages), prompt_messages);
}

absl::StatusOr<chat::Conversation> ReadInstruction(
    Columns& row, std::string_view answer_column) {
  SW_ASSIGN_OR_RETURN(RowJson messages, ReadQuestion(row));
  SW_ASSIGN_OR_RETURN(const std::string_view answer,
                      row.ReadText(answer_column));
  messages.push_back(MakeMessage("assistant", answer));
  return Complete(row, std::move(messages));
}

absl::StatusOr<RowJson> ReadTurns(Columns& row, std::string_view column,
                                  std::string_view role,
                                  const ColumnNames& names,
                                  ColumnUsage& usage) {
  RowJson messages = RowJson::array();
  RowJson& value = row.Read(column);
  if (value.is_string()) {
    messages.push_back(MakeMessage(role, value.get_ref<const std::string&>()));
    return messages;
  }
  if (value.is_object()) {
    RowJson list = RowJson::array();
    list.push_back(std::move(value));
    value = std::move(list);
  }
  SW_RETURN_IF_ERROR(
      MessageReader(names, usage).AppendAll(column, value, messages));
  return messages;
}

absl::StatusOr<RowJson> ReadQuestion(Columns& row) {
  std::string question;
  for (const std::string_view column : {"instruction", "input", "context"}) {
    SW_ASSIGN_OR_RETURN(const std::string_view part, row.ReadText(column));
    absl::StrAppend(&question, question.empty() || part.empty() ? "" : "\n\n",
                    part);
  }
  RowJson messages = RowJson::array();
  SW_RETURN_IF_ERROR(AppendHistory(row.Read("history"), messages));
  messages.push_back(MakeMessage("user", question));
  return messages;
}

absl::StatusOr<chat::Conversation> ToConversation(Columns& row,
                                                  RowJson messages) {
  return Complete(row, std::move(messages));
}

}  // namespace shardwright::data
