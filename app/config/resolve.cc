#include "shardwright/app/config/resolve.h"

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "shardwright/base/text.h"
#include "shardwright/engine/keys.h"

namespace shardwright::config {

Config ResolveAutos(const Config& given, const EngineOptions& used) {
  Config resolved = given;
  for (const EngineKey& key : EngineKeys()) {
    if (key.write(given.engine) == "auto") key.copy(used, resolved.engine);
  }
  return resolved;
}

std::vector<std::string> LoweredSettings(const Config& given,
                                         const EngineOptions& used) {
  std::vector<std::string> warnings;
  const auto warn = [&](std::string_view key, const auto&... text) {
    const auto origin = given.origins.find(key);
    warnings.push_back(
        absl::StrCat(origin == given.origins.end() ? "" : origin->second.place,
                     ": ", key, " is ", text...));
  };
  const auto check_budget = [&](std::string_view key,
                                std::optional<int64_t> asked,
                                std::optional<int64_t> allowed) {
    if (!asked || !allowed || *allowed >= *asked) return;
    warn(key, FormatBytes(*asked), ", and the machine allows only ",
         FormatBytes(*allowed), " per rank");
  };
  const EngineOptions::Memory& memory = given.engine.memory;
  check_budget("memory.device", memory.device, used.memory.device);
  check_budget("memory.host", memory.host, used.memory.host);
  check_budget("memory.disk.size", memory.disk.size, used.memory.disk.size);
  if (const std::optional<int64_t> micro = given.engine.batch.micro;
      micro && micro > used.batch.micro) {
    warn("batch.micro", *micro, ", and a rank has only ",
         used.batch.micro.value_or(0),
         " of batch.global, so it takes those at once");
  }
  return warnings;
}

}  // namespace shardwright::config
