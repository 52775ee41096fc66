#ifndef SHARDWRIGHT_ENGINE_GENERATION_OPTIONS_H_
#define SHARDWRIGHT_ENGINE_GENERATION_OPTIONS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "shardwright/ir/dtype.h"
#include "shardwright/ir/target.h"
#include "shardwright/nn/language_model.h"

namespace shardwright::generate {

using Tokens = std::vector<int32_t>;

// Makes the network for rows of `length` tokens. It is called several times.
using NetworkFactory = std::function<std::unique_ptr<nn::LanguageModel>(
    int64_t length, nn::Row row)>;

// What a generator is compiled for. An empty optional is `auto`, and means what
// it does in EngineOptions.
struct GeneratorOptions {
  int64_t batch = 1;  // How many texts advance together.
  // How many tokens of each text the model sees. The cache has room for them.
  int64_t context = 1024;
  std::optional<DeviceKind> device;
  std::optional<DType> compute;
  std::optional<int> threads;
  std::optional<int64_t> device_bytes;
  // If false, each token runs the whole text through the network as training
  // does. That is slow, and shows what the cache must match.
  bool cache = true;
};

}  // namespace shardwright::generate

#endif  // SHARDWRIGHT_ENGINE_GENERATION_OPTIONS_H_
