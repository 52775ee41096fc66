// A chat template, with the variables that transformers gives it.

#ifndef SHARDWRIGHT_DATA_CHAT_RENDERER_H_
#define SHARDWRIGHT_DATA_CHAT_RENDERER_H_

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/civil_time.h"
#include "shardwright/data/chat/conversation.h"
#include "shardwright/data/chat/template_files.h"
#include "shardwright/data/jinja/template.h"
#include "shardwright/data/tokenizer/byte_span.h"

namespace shardwright::chat {

struct Rendering {
  std::string text;
  // What {% generation %} enclosed, in order. No span is empty.
  std::vector<text::ByteSpan> generation;
};

// Here and in Renderer, each failure of a template is kInvalidArgument, since
// the user chose the template.
absl::StatusOr<jinja::Template> ParseTemplate(const TemplateSource& source);

class Renderer {
 public:
  Renderer(jinja::Template parsed, Json special_tokens, absl::CivilDay today)
      : template_(std::move(parsed)),
        special_tokens_(std::move(special_tokens)),
        today_(today) {}

  const jinja::Template& parsed() const { return template_; }

  // All the template's variables, with no generation prompt. Callers change
  // them in place between renderings, so a conversation is never copied.
  Json Inputs(Conversation conversation) const;

  absl::StatusOr<Rendering> Render(const Json& inputs) const;

 private:
  jinja::Template template_;
  Json special_tokens_;
  absl::CivilDay today_;
};

// Renders made-up conversations, from which a template's habits are learned.
class Probe {
 public:
  // The texts of its messages, which no template holds or changes.
  static constexpr std::string_view kSystem = "7301001";
  static constexpr std::string_view kQuestion = "7301002";
  static constexpr std::string_view kAnswer = "7301003";
  static constexpr std::string_view kNextQuestion = "7301004";
  static constexpr std::string_view kNextAnswer = "7301005";
  static constexpr std::string_view kFunction = "f7301006";
  static constexpr std::string_view kArgument = "7301007";
  static constexpr std::string_view kResult = "7301008";

  // Both must outlive the probe.
  Probe(const Renderer& renderer, const Json& variables)
      : renderer_(&renderer), variables_(&variables) {}

  static Json Message(std::string_view role, Json content);
  // An assistant's message with one call and no content, and a reply to it.
  static Json Call();
  static Json Result(Json content);

  // Adds tools or a system message if the template fails without them. It is
  // empty if the template fails all the same.
  std::optional<std::string> Render(const std::vector<Json>& messages,
                                    bool add_generation_prompt = false) const;

 private:
  const Renderer* renderer_;
  const Json* variables_;
};

}  // namespace shardwright::chat

#endif  // SHARDWRIGHT_DATA_CHAT_RENDERER_H_
