#include "shardwright/models/hf/companions.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <system_error>

#include "absl/strings/match.h"
#include "shardwright/base/status.h"
#include "shardwright/io/input.h"

namespace shardwright::hf {
namespace {

namespace fs = std::filesystem;

// We run only the first two. The others are carried along for transformers.
constexpr std::array kTokenizers = {kTokenizerFile,
                                    kSentencePieceFile,
                                    kTokenizerConfig,
                                    "spiece.model",
                                    kTekkenFile,
                                    "tiktoken.model",
                                    "merges.txt",
                                    "vocab.json",
                                    "vocab.txt",
                                    "qwen.tiktoken",
                                    "sentencepiece.bpe.model"};
constexpr std::array kOthers = {kAddedTokensFile, kSpecialTokensFile,
                                "chat_template.jinja", "chat_template.json"};
// These belong to the model, whichever tokenizer it has. All but the first tell
// a processor how to prepare images, video and audio.
constexpr std::array kModelSettings = {
    kGenerationFile, "processor_config.json", "preprocessor_config.json",
    "video_preprocessor_config.json", "audio_tokenizer_config.json"};
constexpr int64_t kMaxBytes = int64_t{256} << 20;

}  // namespace

std::vector<std::string> CompanionNames() {
  std::vector<std::string> names(kTokenizers.begin(), kTokenizers.end());
  names.insert(names.end(), kOthers.begin(), kOthers.end());
  names.insert(names.end(), kModelSettings.begin(), kModelSettings.end());
  return names;
}

std::vector<std::string> ListCompanions(const fs::path& folder) {
  std::vector<std::string> names = CompanionNames();
  std::error_code error;
  for (const fs::path& path :
       fs::directory_iterator(folder / kTemplateFolder, error)) {
    if (path.extension() == ".jinja") {
      names.push_back(kTemplateFolder / path.filename());
    }
  }
  std::erase_if(names, [&](const std::string& name) {
    return !fs::exists(fs::symlink_status(folder / name, error));
  });
  return names;
}

absl::StatusOr<Companions> ReadCompanions(const fs::path& folder) {
  Companions companions;
  for (const std::string& name : ListCompanions(folder)) {
    const fs::path path = folder / name;
    // An empty tokenizer.json, or a broken link, is a download that failed.
    if (std::error_code error;
        fs::file_size(path, error) == 0 && name != kTokenizerFile) {
      continue;
    }
    SW_ASSIGN_OR_RETURN(companions[name], io::ReadText(path, kMaxBytes));
  }
  return companions;
}

bool HasTokenizer(const Companions& companions) {
  return std::ranges::any_of(
      kTokenizers, [&](const char* name) { return companions.contains(name); });
}

fs::path TokenizerPath(const fs::path& folder) {
  std::error_code error;
  const bool is_bare =
      !fs::exists(fs::symlink_status(folder / kTokenizerFile, error)) &&
      fs::exists(folder / kSentencePieceFile, error);
  return folder / (is_bare ? kSentencePieceFile : kTokenizerFile);
}

void DropTokenizer(Companions& companions) {
  std::erase_if(companions, [](const auto& file) {
    return std::ranges::count(kModelSettings, file.first) == 0;
  });
}

absl::Status ReplaceTokenizer(const fs::path& file, Companions& companions) {
  Companions others;
  const bool is_json = file.extension() == ".json" ||
                       !absl::StrContains(file.filename().native(), ".model");
  const char* name = is_json ? kTokenizerFile : kSentencePieceFile;
  if (file.filename() == name) {
    SW_ASSIGN_OR_RETURN(others, ReadCompanions(file.parent_path()));
  }
  others.erase(kTokenizerFile);
  SW_ASSIGN_OR_RETURN(others[name], io::ReadText(file, kMaxBytes));
  for (const char* settings : kModelSettings) others.erase(settings);
  DropTokenizer(companions);
  companions.merge(others);
  return absl::OkStatus();
}

}  // namespace shardwright::hf
