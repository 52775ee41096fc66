#include "shardwright/data/chat/chat_template.h"

#include <cstddef>
#include <string_view>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/data/chat/messages.h"

namespace shardwright::chat {
namespace {

// Variables that differ in every row, such as documents, must not fill memory.
constexpr size_t kMaxProfiles = 64;

// `text` is the rendering of `inputs`, which are left as they were.
absl::Status CheckToolsShown(const Renderer& renderer, Json& inputs,
                             std::string_view text) {
  if (inputs["tools"].is_null()) return absl::OkStatus();
  Json tools = std::exchange(inputs["tools"], nullptr);
  const absl::StatusOr<Rendering> without = renderer.Render(inputs);
  inputs["tools"] = std::move(tools);
  if (!without.ok() || without->text != text) return absl::OkStatus();
  return Invalid(
      "the chat template drops the conversation's tools; describe them in a "
      "system message, or set data.chat_template to a template that shows "
      "them");
}

// Renders the first `count` messages as a prompt. `inputs` are left as they
// were.
absl::StatusOr<std::string> RenderPrompt(const Renderer& renderer, Json& inputs,
                                         size_t count) {
  auto& messages = inputs["messages"].get_ref<Json::array_t&>();
  Json::array_t completion;
  for (size_t i = count; i < messages.size(); ++i) {
    completion.push_back(std::move(messages[i]));
  }
  messages.resize(count);
  Json was_asked = std::exchange(inputs["add_generation_prompt"], true);
  absl::StatusOr<Rendering> prompt = renderer.Render(inputs);
  inputs["add_generation_prompt"] = std::move(was_asked);
  for (Json& message : completion) messages.push_back(std::move(message));
  if (!prompt.ok()) return WithContext(prompt.status(), "the prompt");
  return std::move(prompt->text);
}

}  // namespace

ChatTemplate::ChatTemplate(Renderer renderer, text::Tokenizer tokenizer)
    : renderer_(std::move(renderer)),
      tokenizer_(std::move(tokenizer)),
      default_profile_(Learn(Json())) {}

std::shared_ptr<const Profile> ChatTemplate::Learn(
    const Json& variables) const {
  const Probe probe(renderer_, variables);
  auto profile = std::make_shared<Profile>(Profile{Forms::Learn(probe)});
  profile->delimiters = LearnDelimiters(probe, profile->forms, tokenizer_);
  return profile;
}

std::shared_ptr<const Profile> ChatTemplate::ProfileFor(
    const Json& variables) const {
  if (variables.empty()) return default_profile_;
  std::string key = ToJsonText(variables);
  {
    const std::scoped_lock lock(mutex_);
    if (const auto known = profiles_.find(key); known != profiles_.end()) {
      return known->second;
    }
  }
  std::shared_ptr<const Profile> profile = Learn(variables);
  const std::scoped_lock lock(mutex_);
  if (profiles_.size() == kMaxProfiles) profiles_.clear();
  profiles_.emplace(std::move(key), profile);
  return profile;
}

absl::StatusOr<RenderedChat> ChatTemplate::Render(
    Conversation conversation, bool add_generation_prompt) const {
  RenderedChat chat{.profile = ProfileFor(conversation.variables)};
  for (size_t i = 0; i < conversation.messages.size(); ++i) {
    if (absl::Status status =
            chat.profile->forms.Adapt(conversation.messages[i]);
        !status.ok()) {
      return WithContext(status, NameMessage(conversation.messages, i));
    }
  }
  const size_t prompt_messages = conversation.prompt_messages;
  Json inputs = renderer_.Inputs(std::move(conversation));
  inputs["add_generation_prompt"] = add_generation_prompt;
  SW_ASSIGN_OR_RETURN(chat.rendering, renderer_.Render(inputs));
  SW_RETURN_IF_ERROR(CheckToolsShown(renderer_, inputs, chat.rendering.text));
  if (prompt_messages > 0) {
    SW_ASSIGN_OR_RETURN(chat.prompt,
                        RenderPrompt(renderer_, inputs, prompt_messages));
  }
  SW_ASSIGN_OR_RETURN(chat.marks,
                      FindMarks(renderer_, inputs, chat.rendering.text));
  chat.messages = std::move(inputs["messages"]);
  return chat;
}

}  // namespace shardwright::chat
