// The tokens that go round a text.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_POST_PROCESSOR_H_
#define SHARDWRIGHT_DATA_TOKENIZER_POST_PROCESSOR_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/data/tokenizer/fields.h"

namespace shardwright::text {

struct Affixes {
  std::vector<int32_t> prefix;
  std::vector<int32_t> suffix;
};

// Every id must be less than `size`.
absl::StatusOr<Affixes> ReadPostProcessor(const Json& section, int64_t size);

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_POST_PROCESSOR_H_
