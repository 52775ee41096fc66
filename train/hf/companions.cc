#include "shardwright/train/hf/companions.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <system_error>

#include "shardwright/base/status.h"
#include "shardwright/train/files/input.h"
#include "shardwright/train/hf/json.h"

namespace shardwright::hf {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSpecialTokens = "special_tokens_map.json";
constexpr std::array kVocabularies = {kTokenizerFile, "tokenizer.model",
                                      "merges.txt"};
constexpr std::array kOthers = {"vocab.json",          "added_tokens.json",
                                kSpecialTokens,        kTokenizerConfig,
                                "chat_template.jinja", "chat_template.json",
                                kGenerationFile};
constexpr int64_t kMaxBytes = int64_t{256} << 20;

absl::Status ReadIfThere(const fs::path& path, Companions& companions) {
  std::error_code error;
  if (fs::file_size(path, error) == 0 || error) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(companions[path.filename()],
                      files::ReadText(path, kMaxBytes));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Companions> ReadCompanions(const fs::path& folder) {
  Companions companions;
  for (const char* name : kVocabularies) {
    SW_RETURN_IF_ERROR(ReadIfThere(folder / name, companions));
  }
  for (const char* name : kOthers) {
    SW_RETURN_IF_ERROR(ReadIfThere(folder / name, companions));
  }
  return companions;
}

bool IsCompanion(std::string_view name) {
  return std::ranges::count(kVocabularies, name) +
             std::ranges::count(kOthers, name) >
         0;
}

bool HasVocabulary(const Companions& companions) {
  return std::ranges::any_of(kVocabularies, [&](const char* name) {
    return companions.contains(name);
  });
}

absl::Status ReplaceTokenizer(const fs::path& file, Companions& companions) {
  Companions others;
  if (file.filename() == kTokenizerFile) {
    SW_ASSIGN_OR_RETURN(others, ReadCompanions(file.parent_path()));
  }
  SW_ASSIGN_OR_RETURN(others[kTokenizerFile], files::ReadText(file, kMaxBytes));
  // Otherwise transformers takes the class that goes with the model's family,
  // which may split text in its own way.
  others.emplace(kTokenizerConfig,
                 "{\"tokenizer_class\": \"PreTrainedTokenizerFast\"}\n");
  others.erase(kGenerationFile);
  others.insert(companions.extract(kGenerationFile));
  companions = std::move(others);
  return absl::OkStatus();
}

std::optional<std::string> SpecialToken(const Companions& companions,
                                        std::string_view role) {
  for (const char* name : {kTokenizerConfig, kSpecialTokens}) {
    const auto file = companions.find(name);
    if (file == companions.end()) continue;
    const Json json = ParseJson(file->second).value_or(Json());
    const Json& token = Member(json, role);
    const Json& text = token.is_object() ? Member(token, "content") : token;
    if (text.is_string()) return text.get<std::string>();
  }
  return std::nullopt;
}

}  // namespace shardwright::hf
