#include "shardwright/app/cli/tokenize.h"

#include <filesystem>

#include "shardwright/app/cli/commands.h"
#include "shardwright/app/config/load/load.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/tokenizers.h"
#include "shardwright/app/trainer/tokenizing_progress.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/io/output.h"
#include "shardwright/platform/host.h"

namespace shardwright::cli {

absl::Status Tokenize(const TokenizeArguments& arguments) {
  SW_ASSIGN_OR_RETURN(const std::string name,
                      LocateTokenizer(arguments.tokenizer));
  SW_ASSIGN_OR_RETURN(const trainer::ChosenTokenizer chosen,
                      trainer::OpenTokenizer(name));
  SW_RETURN_IF_ERROR(chosen.tokenizer.status());

  std::vector<std::string> patterns;
  for (const std::string& input : arguments.inputs) {
    SW_ASSIGN_OR_RETURN(patterns.emplace_back(), ResolveArgument(input));
  }
  SW_ASSIGN_OR_RETURN(const std::vector<data::DataFile> inputs,
                      data::FindFiles(patterns));
  SW_ASSIGN_OR_RETURN(const std::filesystem::path output,
                      ResolveArgument(arguments.output));
  SW_RETURN_IF_ERROR(
      WithContext(io::MakeWritable(output.parent_path()), "--output"));

  int64_t bytes = 0;
  for (const data::DataFile& input : inputs) bytes += input.file.size();
  trainer::Log(absl::StrCat("Tokenizing ", FormatBytes(bytes), " in ",
                            Plural(std::ssize(inputs), "file")));
  if (inputs.size() > 1 || inputs.front().format == data::Format::kRows) {
    trainer::Note(chosen.end_token
                      ? chosen.tokenizer->Decode(*chosen.end_token) +
                            " separates the texts"
                      : "nothing separates the texts, as the tokenizer has "
                        "no end-of-text "
                        "token");
  }
  const data::Encoding encoding{
      .vocab_size = chosen.tokenizer->size(),
      .tokenizer = chosen.tokenizer,
      .end_token = chosen.end_token,
      .progress = trainer::TokenizingProgress(),
      .chat = Invalid("a token file cannot hold the targets of a chat; give "
                      "the file itself as data.train"),
      .threads = ReadHostLimits().cores};
  SW_ASSIGN_OR_RETURN(
      const data::Shards shards,
      data::WriteShards(inputs, encoding, output, arguments.shard_tokens));
  const bool several = shards.paths.size() > 1;
  return trainer::Print(absl::StrCat(
      "Wrote ", shards.tokens, " tokens to ", shards.paths.front().native(),
      several ? " ... " + shards.paths.back().filename().native() : "", "\n"));
}

}  // namespace shardwright::cli
