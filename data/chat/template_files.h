// Where a model's folder keeps its chat templates and special tokens.

#ifndef SHARDWRIGHT_DATA_CHAT_TEMPLATE_FILES_H_
#define SHARDWRIGHT_DATA_CHAT_TEMPLATE_FILES_H_

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shardwright::chat {

// The contents of a model's small files, by their paths in its folder.
using Files = std::map<std::string, std::string>;

struct TemplateSource {
  std::string place;  // Its file, for errors.
  std::string text;
};

// A model's templates by name. One without a name is "default".
using TemplateSources = std::map<std::string, TemplateSource>;

// Jinja files win over tokenizer_config.json, as they do in transformers, and
// that wins over a processor's chat_template.json. There may be no template.
absl::StatusOr<TemplateSources> FindTemplates(const Files& files,
                                              std::string_view folder);

// bos_token, eos_token and the like, which templates see as variables.
absl::StatusOr<std::map<std::string, std::string>> FindSpecialTokens(
    const Files& files, std::string_view folder);

// Puts the templates of `path` in place of those in `files`, so that
// transformers finds them in an export. `path` is a Jinja file, a
// tokenizer_config.json or a model's folder.
absl::Status ReplaceTemplate(const std::filesystem::path& path, Files& files);

}  // namespace shardwright::chat

#endif  // SHARDWRIGHT_DATA_CHAT_TEMPLATE_FILES_H_
