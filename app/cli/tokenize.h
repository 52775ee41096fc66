#ifndef SHARDWRIGHT_APP_CLI_TOKENIZE_H_
#define SHARDWRIGHT_APP_CLI_TOKENIZE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/data/shards.h"

namespace shardwright::cli {

// Paths are as the user typed them.
struct TokenizeArguments {
  std::string tokenizer;
  std::string output;
  std::vector<std::string> inputs;
  int64_t shard_tokens = data::kShardTokens;
};

// `shardwright tokenize`.
absl::Status Tokenize(const TokenizeArguments& arguments);

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_APP_CLI_TOKENIZE_H_
