#ifndef SHARDWRIGHT_APP_CONFIG_IDLE_H_
#define SHARDWRIGHT_APP_CONFIG_IDLE_H_

#include <optional>
#include <string_view>

#include "shardwright/app/config/config.h"

namespace shardwright::config {

// Why the other settings leave `key` without effect, or nothing. The reason
// continues "... has no effect, as ".
std::optional<std::string_view> WhyIdle(std::string_view key,
                                        const Config& config);

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_IDLE_H_
