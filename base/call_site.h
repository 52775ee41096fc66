#ifndef SHARDWRIGHT_BASE_CALL_SITE_H_
#define SHARDWRIGHT_BASE_CALL_SITE_H_

#include <source_location>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shardwright {

// A public function's last parameter, which its caller leaves at the default.
using CallSite = std::source_location;

// For a caller whose source line would mean nothing to the user.
inline constexpr CallSite kNoCallSite;

// "model.cc:52".
std::string ToString(const CallSite& site);

// Puts the line before an error that is the caller's fault.
absl::Status At(const CallSite& site, const absl::Status& status);

template <typename T>
absl::StatusOr<T> At(const CallSite& site, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return At(site, result.status());
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_BASE_CALL_SITE_H_
