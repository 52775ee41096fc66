#include "shardwright/app/trainer/tokenizers.h"

#include <filesystem>
#include <span>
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

// Reads `chosen.files`, whose tokenizer is from `path`, and adds `new_tokens`.
absl::StatusOr<text::Tokenizer> ReadTokenizer(
    const fs::path& path, std::span<const std::string> new_tokens,
    data::Version version, ChosenTokenizer& chosen) {
  absl::StatusOr<hf::MergedTokenizer> read =
      hf::MergeTokenizerFiles(chosen.files, path, new_tokens);
  if (version == data::Version::k1 &&
      chosen.files.contains(hf::kTokenizerFile)) {
    SW_ASSIGN_OR_RETURN(
        text::Tokenizer own,
        text::Tokenizer::Parse(chosen.files.at(hf::kTokenizerFile),
                               path.native()));
    chosen.end_token = EndTokenOfVersion1(own, chosen.files);
    if (read.ok()) chosen.files = std::move(read->files);
    return own;
  }
  SW_ASSIGN_OR_RETURN(hf::MergedTokenizer merged, std::move(read));
  SW_ASSIGN_OR_RETURN(
      text::Tokenizer tokenizer,
      text::Tokenizer::FromTree(
          merged.tree, merged.files.at(hf::kTokenizerFile), path.native()));
  if (merged.eos_token) chosen.end_token = tokenizer.Find(*merged.eos_token);
  chosen.files = std::move(merged.files);
  return tokenizer;
}

// `folder` is the model's, and `files` its companions, which have `new_tokens`.
absl::StatusOr<ChosenTokenizer> OpenFor(const std::optional<std::string>& name,
                                        const fs::path& folder,
                                        hf::Companions files,
                                        std::span<const std::string> new_tokens,
                                        data::Version version) {
  const fs::path own = hf::TokenizerPath(folder);
  ChosenTokenizer chosen{.name = name.value_or(own), .files = std::move(files)};
  if (name == Config::kBytes) {
    hf::DropTokenizer(chosen.files);
    return chosen;
  }
  fs::path path = chosen.name;
  std::error_code error;
  if (fs::is_directory(path, error)) path = hf::TokenizerPath(path);
  chosen.replaces =
      name && (folder.empty() || !fs::equivalent(path, own, error));
  if (chosen.replaces)
    SW_RETURN_IF_ERROR(hf::ReplaceTokenizer(path, chosen.files));
  chosen.tokenizer = ReadTokenizer(path, new_tokens, version, chosen);
  return chosen;
}

// Only the model's own tokenizer makes its tables grow.
absl::Status CheckNewTokens(const ChosenTokenizer& chosen,
                            const hf::ModelSource& source) {
  if (source.add_tokens.empty()) return absl::OkStatus();
  if (chosen.name == Config::kBytes) {
    return Invalid(
        "model.add_tokens needs a tokenizer to add them to, and text is read "
        "as bytes; "
        "name a tokenizer.json in data.tokenizer, or remove model.add_tokens");
  }
  if (!chosen.replaces) return absl::OkStatus();
  if (source.weights) {
    return Invalid(
        "model.add_tokens gives loaded weights rows for the tokenizer in their "
        "own folder, and ",
        chosen.name, " is another; put its files in ", source.folder.native(),
        ", and leave data.tokenizer out");
  }
  SW_RETURN_IF_ERROR(chosen.tokenizer.status());
  if (chosen.tokenizer->size() <= source.config.vocab_size())
    return absl::OkStatus();
  return Invalid(chosen.name, " has ", chosen.tokenizer->size(),
                 " tokens with model.add_tokens, and vocab_size is ",
                 source.config.vocab_size(),
                 "; set model.config.vocab_size=", chosen.tokenizer->size());
}

}  // namespace

absl::StatusOr<ChosenTokenizer> OpenTokenizer(const std::string& name) {
  return OpenFor(name, {}, {}, {}, data::Version::kLatest);
}

absl::StatusOr<ChosenTokenizer> ChooseTokenizer(
    const std::optional<std::string>& name, const hf::ModelSource& source,
    data::Version version) {
  constexpr int64_t kBytesAndSpecials = 512;
  const bool is_lenient = version == data::Version::k1;
  if (name || (is_lenient ? source.companions.contains(hf::kTokenizerFile)
                          : hf::HasTokenizer(source.companions))) {
    SW_ASSIGN_OR_RETURN(ChosenTokenizer chosen,
                        OpenFor(name, source.folder, source.companions,
                                source.add_tokens, version));
    SW_RETURN_IF_ERROR(CheckNewTokens(chosen, source));
    return chosen;
  }
  ChosenTokenizer bytes{.name = std::string(Config::kBytes),
                        .files = source.companions};
  SW_RETURN_IF_ERROR(CheckNewTokens(bytes, source));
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
