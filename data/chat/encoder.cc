#include "shardwright/data/chat/encoder.h"

#include <algorithm>
#include <map>
#include <optional>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/data/chat/chat_template.h"
#include "shardwright/data/chat/messages.h"
#include "shardwright/data/chat/targets.h"

namespace shardwright::chat {
namespace {

// Raise it when the same template and conversation give other ids or targets,
// so that no cache serves the old ones.
constexpr int kRulesVersion = 1;

}  // namespace

struct Encoder::State {
  // As transformers chooses. The conversation is normalized first.
  absl::StatusOr<const ChatTemplate*> Choose(Conversation& conversation) const {
    SW_RETURN_IF_ERROR(Normalize(conversation));
    auto chosen = templates.find("tool_use");
    if (conversation.tools.is_null() || chosen == templates.end()) {
      chosen = templates.find("default");
    }
    if (chosen == templates.end()) {
      return Invalid(
          "the conversation has no tools, and the model has a chat template "
          "only for those that do; set data.chat_template to a Jinja file");
    }
    return &chosen->second;
  }

  text::Tokenizer tokenizer;
  std::map<std::string, ChatTemplate, std::less<>> templates;
  std::string identity;
};

absl::StatusOr<Encoder> Encoder::Create(const Files& files,
                                        std::string_view folder,
                                        text::Tokenizer tokenizer,
                                        absl::CivilDay today) {
  SW_ASSIGN_OR_RETURN(const TemplateSources sources,
                      FindTemplates(files, folder));
  if (sources.empty()) {
    return absl::NotFoundError(absl::StrCat(
        folder,
        " has no chat template; set data.chat_template to a Jinja file, or to "
        "the folder of a model that has one"));
  }
  SW_ASSIGN_OR_RETURN(const auto tokens, FindSpecialTokens(files, folder));
  auto state = std::make_shared<State>(State{std::move(tokenizer)});
  Json identity = {{"rules", kRulesVersion}, {"tokens", tokens}};
  for (const auto& [name, source] : sources) {
    if (name != "default" && name != "tool_use") continue;
    SW_ASSIGN_OR_RETURN(jinja::Template parsed, ParseTemplate(source));
    // It would print as nothing, and the model would never learn to stop.
    if (parsed.Mentions("eos_token") && !tokens.contains("eos_token")) {
      return Invalid(source.place,
                     " uses eos_token, and the model names none; add it to "
                     "tokenizer_config.json, or write the token's text in the "
                     "template");
    }
    state->templates.try_emplace(
        name, Renderer(std::move(parsed), tokens, today), state->tokenizer);
    identity[name] = source.text;
  }
  if (state->templates.empty()) {
    const auto print_name = [](std::string* out, const auto& source) {
      *out += source.first;
    };
    return Invalid(folder, " has no default chat template, only ",
                   absl::StrJoin(sources, ", ", print_name),
                   "; set data.chat_template to a Jinja file");
  }
  state->identity = ToJsonText(identity);
  return Encoder(std::move(state));
}

absl::StatusOr<EncodedChat> Encoder::Encode(Conversation conversation,
                                            TrainOn train_on) const {
  SW_ASSIGN_OR_RETURN(const ChatTemplate* chosen, state_->Choose(conversation));
  const TargetRule rule{.train_on = train_on,
                        .prompt_messages = conversation.prompt_messages,
                        .tagged = chosen->parsed().has_generation_blocks()};
  SW_ASSIGN_OR_RETURN(const RenderedChat chat,
                      chosen->Render(std::move(conversation), false));
  return EncodeWithTargets(chat, rule, state_->tokenizer);
}

absl::StatusOr<std::string> Encoder::Render(Conversation conversation,
                                            bool add_generation_prompt) const {
  conversation.prompt_messages = 0;
  SW_ASSIGN_OR_RETURN(const ChatTemplate* chosen, state_->Choose(conversation));
  SW_ASSIGN_OR_RETURN(RenderedChat chat, chosen->Render(std::move(conversation),
                                                        add_generation_prompt));
  return std::move(chat.rendering.text);
}

std::vector<int32_t> Encoder::end_of_turn_tokens() const {
  std::vector<int32_t> ids;
  for (const auto& [name, chat_template] : state_->templates) {
    const Delimiters found =
        chat_template.default_profile().delimiters.value_or(Delimiters());
    // The stop of earlier turns is left out. In gpt-oss it also ends the
    // reasoning, after which the model goes on.
    for (const std::string& stop : {found.last_stop, found.call_stop}) {
      const std::optional<int32_t> id = state_->tokenizer.Find(stop);
      if (id && std::ranges::count(ids, *id) == 0) ids.push_back(*id);
    }
  }
  return ids;
}

bool Encoder::reads_clock() const {
  return std::ranges::any_of(state_->templates, [](const auto& entry) {
    return entry.second.parsed().reads_clock();
  });
}

const std::string& Encoder::identity() const { return state_->identity; }

}  // namespace shardwright::chat
