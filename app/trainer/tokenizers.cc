#include "shardwright/app/trainer/tokenizers.h"

#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "shardwright/app/config/config.h"
#include "shardwright/app/config/load/load.h"
#include "shardwright/base/status.h"
#include "shardwright/io/json.h"
#include "shardwright/models/hf/tokenizer_files.h"

namespace shardwright::trainer {
namespace {

namespace fs = std::filesystem;

// Version 1 takes the first name that it finds, and adds no token for it.
std::optional<int32_t> EndTokenOfVersion1(const text::Tokenizer& tokenizer,
                                          const hf::Companions& files) {
  for (const char* name : {hf::kTokenizerConfig, hf::kSpecialTokensFile}) {
    if (!files.contains(name)) continue;
    const io::Json file = io::ParseJson(files.at(name)).value_or(io::Json());
    const io::Json& token = io::Member(file, "eos_token");
    const io::Json& text =
        token.is_object() ? io::Member(token, "content") : token;
    if (text.is_string()) return tokenizer.Find(text.get<std::string>());
  }
  for (const char* usual : {"<|endoftext|>", "<|end_of_text|>", "</s>"}) {
    if (const std::optional<int32_t> id = tokenizer.Find(usual)) return id;
  }
  return std::nullopt;
}

// Reads `chosen.files`, whose tokenizer.json is from `path`.
absl::StatusOr<text::Tokenizer> ReadTokenizer(const fs::path& path,
                                              data::Version version,
                                              ChosenTokenizer& chosen) {
  if (!chosen.files.contains(hf::kTokenizerFile)) {
    return Invalid(
        path.parent_path().native(), " has a tokenizer, but no ",
        hf::kTokenizerFile,
        "; save one there with transformers, or give the data as input_ids in "
        "JSONL or as llm.c .bin files");
  }
  const std::string& own = chosen.files.at(hf::kTokenizerFile);
  SW_ASSIGN_OR_RETURN(text::Tokenizer tokenizer,
                      text::Tokenizer::Parse(own, path.native()));
  absl::StatusOr<hf::MergedTokenizer> read =
      hf::MergeTokenizerFiles(chosen.files, path.parent_path());
  if (version == data::Version::k1) {
    chosen.end_token = EndTokenOfVersion1(tokenizer, chosen.files);
    if (read.ok()) chosen.files = std::move(read->files);
    return tokenizer;
  }
  SW_ASSIGN_OR_RETURN(hf::MergedTokenizer merged, std::move(read));
  if (const std::string& all = merged.files.at(hf::kTokenizerFile);
      all != own) {
    SW_ASSIGN_OR_RETURN(tokenizer, text::Tokenizer::Parse(all, path.native()));
  }
  if (merged.eos_token) chosen.end_token = tokenizer.Find(*merged.eos_token);
  chosen.files = std::move(merged.files);
  return tokenizer;
}

// `folder` is the model's, and `files` its companions.
absl::StatusOr<ChosenTokenizer> OpenFor(const std::optional<std::string>& name,
                                        const fs::path& folder,
                                        hf::Companions files,
                                        data::Version version) {
  const fs::path own = folder / hf::kTokenizerFile;
  ChosenTokenizer chosen{.name = name.value_or(own), .files = std::move(files)};
  if (name == Config::kBytes) {
    hf::DropTokenizer(chosen.files);
    return chosen;
  }
  fs::path path = chosen.name;
  std::error_code error;
  if (fs::is_directory(path, error)) path /= hf::kTokenizerFile;
  chosen.replaces =
      name && (folder.empty() || !fs::equivalent(path, own, error));
  if (chosen.replaces)
    SW_RETURN_IF_ERROR(hf::ReplaceTokenizer(path, chosen.files));
  chosen.tokenizer = ReadTokenizer(path, version, chosen);
  return chosen;
}

}  // namespace

absl::StatusOr<ChosenTokenizer> OpenTokenizer(const std::string& name) {
  return OpenFor(name, {}, {}, data::Version::kLatest);
}

absl::StatusOr<ChosenTokenizer> ChooseTokenizer(
    const std::optional<std::string>& name, const hf::ModelSource& source,
    data::Version version) {
  constexpr int64_t kBytesAndSpecials = 512;
  const bool is_lenient = version == data::Version::k1;
  if (name || (is_lenient ? source.companions.contains(hf::kTokenizerFile)
                          : hf::HasTokenizer(source.companions))) {
    return OpenFor(name, source.folder, source.companions, version);
  }
  ChosenTokenizer bytes{.name = std::string(Config::kBytes),
                        .files = source.companions};
  if (source.weights && source.config.vocab_size() > kBytesAndSpecials &&
      !is_lenient) {
    bytes.tokenizer = Invalid(
        source.folder.native(), " has no tokenizer, and its vocab_size is ",
        source.config.vocab_size(),
        "; put its tokenizer.json there, or if the model does read bytes, set "
        "data.tokenizer=bytes (for `sample`, --tokenizer bytes)");
  }
  return bytes;
}

bool DepartsFromQwen(const hf::ModelSource& source) {
  const auto file = source.companions.find(hf::kTokenizerFile);
  return source.config.family().model_type == "qwen2" &&
         file != source.companions.end() &&
         !absl::StrContains(file->second,
                            R"(?\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+)");
}

absl::StatusOr<std::string> ResolveTokenizer(const std::string& argument) {
  if (absl::EqualsIgnoreCase(argument, Config::kBytes))
    return std::string(Config::kBytes);
  return ResolveArgument(argument);
}

}  // namespace shardwright::trainer
