// One chat template, and what has been learned about it.

#ifndef SHARDWRIGHT_DATA_CHAT_CHAT_TEMPLATE_H_
#define SHARDWRIGHT_DATA_CHAT_CHAT_TEMPLATE_H_

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/data/chat/conversation.h"
#include "shardwright/data/chat/delimiters.h"
#include "shardwright/data/chat/forms.h"
#include "shardwright/data/chat/marks.h"
#include "shardwright/data/chat/renderer.h"
#include "shardwright/data/tokenizer/tokenizer.h"

namespace shardwright::chat {

// What probes show of a template. It may depend on a conversation's variables,
// such as enable_thinking, but never on its messages.
struct Profile {
  Forms forms;
  std::optional<Delimiters> delimiters;
};

struct RenderedChat {
  std::shared_ptr<const Profile> profile;
  Rendering rendering;
  // The prompt alone with a generation prompt, if the conversation has one.
  std::optional<std::string> prompt;
  std::optional<Marks> marks;
  Json messages;  // Their texts hold markers.
};

// Every method is safe from many threads.
class ChatTemplate {
 public:
  ChatTemplate(Renderer renderer, text::Tokenizer tokenizer);

  const jinja::Template& parsed() const { return renderer_.parsed(); }
  const Profile& default_profile() const { return *default_profile_; }

  // Renders a normalized conversation, or refuses it if a part is dropped.
  absl::StatusOr<RenderedChat> Render(Conversation conversation,
                                      bool add_generation_prompt) const;

 private:
  std::shared_ptr<const Profile> Learn(const Json& variables) const;
  std::shared_ptr<const Profile> ProfileFor(const Json& variables) const;

  Renderer renderer_;
  text::Tokenizer tokenizer_;
  std::shared_ptr<const Profile> default_profile_;

  mutable std::mutex mutex_;
  // By the JSON text of the variables.
  mutable std::map<std::string, std::shared_ptr<const Profile>> profiles_;
};

}  // namespace shardwright::chat

#endif  // SHARDWRIGHT_DATA_CHAT_CHAT_TEMPLATE_H_
