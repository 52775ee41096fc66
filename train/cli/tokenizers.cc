#include "shardwright/train/cli/tokenizers.h"

#include <filesystem>
#include <system_error>

#include "absl/strings/match.h"
#include "shardwright/base/status.h"
#include "shardwright/train/config/config.h"

namespace shardwright::cli {
namespace {

namespace fs = std::filesystem;

std::optional<int32_t> EndToken(const text::Tokenizer& tokenizer,
                                const hf::Companions& companions) {
  if (const auto named = hf::SpecialToken(companions, "eos_token"))
    return tokenizer.Find(*named);
  // GPT-2's files name none, and a tokenizer.json may come alone.
  for (const char* usual : {"<|endoftext|>", "<|end_of_text|>", "</s>"}) {
    if (const std::optional<int32_t> id = tokenizer.Find(usual)) return id;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<ChosenTokenizer> ChooseTokenizer(
    const std::optional<std::string>& name, const fs::path& folder,
    hf::Companions& companions) {
  if (name ? *name == Config::kBytes : !hf::HasVocabulary(companions)) {
    return ChosenTokenizer{std::string(Config::kBytes)};
  }
  const fs::path own = folder / hf::kTokenizerFile;
  fs::path path = name.value_or(own);
  std::error_code error;
  if (fs::is_directory(path, error)) path /= hf::kTokenizerFile;
  ChosenTokenizer chosen{
      .name = name.value_or(own),
      .replaces =
          name && (folder.empty() || !fs::equivalent(path, own, error))};
  if (chosen.replaces)
    SW_RETURN_IF_ERROR(hf::ReplaceTokenizer(path, companions));

  const auto file = companions.find(hf::kTokenizerFile);
  if (file == companions.end()) {
    chosen.tokenizer = Invalid(
        folder.native(), " has a tokenizer, but no ", hf::kTokenizerFile,
        "; save one there with transformers, or give the data as input_ids in "
        "JSONL or as llm.c .bin files");
    return chosen;
  }
  chosen.tokenizer = text::Tokenizer::Parse(file->second, path.native());
  if (chosen.tokenizer.ok())
    chosen.end_token = EndToken(*chosen.tokenizer, companions);
  return chosen;
}

std::optional<std::string> DoubtBytes(const hf::ModelSource& source) {
  constexpr int64_t kBytesAndSpecials = 512;
  if (!source.weights || source.config.vocab_size() <= kBytesAndSpecials)
    return std::nullopt;
  return absl::StrCat(
      "text is read as bytes, as ", source.folder.native(),
      " has no tokenizer, but the model's vocab_size is ",
      source.config.vocab_size(),
      "; if it was trained with one, put its tokenizer.json there");
}

absl::StatusOr<std::string> ResolveTokenizer(const std::string& argument) {
  if (absl::EqualsIgnoreCase(argument, Config::kBytes))
    return std::string(Config::kBytes);
  return ResolveArgument(argument);
}

}  // namespace shardwright::cli
