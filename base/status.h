// Error propagation.
//
// The code of a status says whose fault it is. kInvalidArgument means a bad
// config, input or model, and kResourceExhausted a budget that cannot be met:
// the command line exits with 2 for those two, and with 1 for any other.

#ifndef SHARDWRIGHT_BASE_STATUS_H_
#define SHARDWRIGHT_BASE_STATUS_H_

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define SW_RETURN_IF_ERROR(expression)                            \
  do {                                                            \
    if (absl::Status sw_status = (expression); !sw_status.ok()) { \
      return sw_status;                                           \
    }                                                             \
  } while (false)

// SW_ASSIGN_OR_RETURN(const int n, Count());
#define SW_ASSIGN_OR_RETURN(target, ...) \
  SW_ASSIGN_OR_RETURN_IMPL(SW_CONCAT(sw_result_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define SW_ASSIGN_OR_RETURN_IMPL(result, target, ...) \
  auto result = (__VA_ARGS__);                        \
  if (!result.ok()) return result.status();           \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define SW_CONCAT(a, b) SW_CONCAT_IMPL(a, b)
#define SW_CONCAT_IMPL(a, b) a##b

namespace shardwright {

// The user's mistake. The message is the concatenation of `parts`.
template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// A broken invariant, or a failure of the machine.
template <typename... Parts>
absl::Status Internal(const Parts&... parts) {
  return absl::InternalError(absl::StrCat(parts...));
}

// Puts "context: " before the message of an error, and keeps its code.
inline absl::Status WithContext(const absl::Status& status,
                                std::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_BASE_STATUS_H_
