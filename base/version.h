#ifndef SHARDWRIGHT_BASE_VERSION_H_
#define SHARDWRIGHT_BASE_VERSION_H_

#include <string_view>

namespace shardwright {

inline constexpr std::string_view kVersion = "0.1.0";

}  // namespace shardwright

#endif  // SHARDWRIGHT_BASE_VERSION_H_
