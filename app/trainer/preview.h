#ifndef SHARDWRIGHT_APP_TRAINER_PREVIEW_H_
#define SHARDWRIGHT_APP_TRAINER_PREVIEW_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "shardwright/app/config/config.h"

namespace shardwright::trainer {

// `shardwright preview`: prints the first `count` samples of each entry of
// data.train as the model will get them, and reads no further. Without a count
// that is a few for a person to read, and all of them as JSON.
absl::Status Preview(const Config& config, std::optional<int64_t> count,
                     bool as_json);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_PREVIEW_H_
