// The forms of content and tool calls that a template can read.

#ifndef SHARDWRIGHT_DATA_CHAT_FORMS_H_
#define SHARDWRIGHT_DATA_CHAT_FORMS_H_

#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/data/chat/conversation.h"
#include "shardwright/data/chat/renderer.h"

namespace shardwright::chat {

// Data sets write one thing in several forms, and a template that is given the
// wrong one may print a Python repr, JSON inside JSON, "None" or nothing.
class Forms {
 public:
  static Forms Learn(const Probe& probe);

  // Rewrites what the template cannot read in a normalized message. Whatever
  // it can read stays as it is, so the text equals that of transformers.
  absl::Status Adapt(Json& message) const;

  // As Adapt, for a probe's message, which cannot fail.
  Json Adapted(Json message) const;

 private:
  struct ContentForms {
    bool text = true;
    bool parts = false;
  };

  static ContentForms LearnContent(const Probe& probe, std::vector<Json> before,
                                   Json message,
                                   const std::vector<Json>& after);
  void LearnCalls(const Probe& probe, const Json& question);
  void AdaptContent(Json& message) const;
  absl::Status AdaptArguments(Json& arguments) const;

  ContentForms system_, user_, assistant_, tool_;
  bool result_objects_ = false;  // A tool's content may be any JSON value.
  bool argument_objects_ = true;
  bool argument_text_ = false;
  bool empty_text_with_calls_ = true;
  // What stands for no content beside tool calls. Empty means no such member.
  std::optional<Json> no_content_ = Json("");
};

}  // namespace shardwright::chat

#endif  // SHARDWRIGHT_DATA_CHAT_FORMS_H_
