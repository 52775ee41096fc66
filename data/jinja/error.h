// How the interpreter stops. Nearly every operation on a value can fail, as in
// Python, so the interpreter throws where Python raises. Template catches every
// Error, and no exception leaves this folder.

#ifndef SHARDWRIGHT_DATA_JINJA_ERROR_H_
#define SHARDWRIGHT_DATA_JINJA_ERROR_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace shardwright::jinja {

struct Error {
  absl::StatusCode code;
  int line;
  std::string message;
};

// For what Jinja2 refuses too.
template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void FailAt(int line,
                                                   const Parts&... parts) {
  throw Error{absl::StatusCode::kInvalidArgument, line, absl::StrCat(parts...)};
}

// For what Jinja2 may accept. `parts` name the feature.
template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void UnsupportedAt(
    int line, const Parts&... parts) {
  throw Error{absl::StatusCode::kUnimplemented, line,
              absl::StrCat(parts..., " is not supported")};
}

[[noreturn, gnu::cold, gnu::noinline]] inline void ExceededAt(
    int line, int64_t limit, const char* unit) {
  throw Error{
      absl::StatusCode::kResourceExhausted, line,
      absl::StrCat("the template passed its limit of ", limit, " ", unit)};
}

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_ERROR_H_
