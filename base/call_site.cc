#include "shardwright/base/call_site.h"

#include <string_view>

#include "shardwright/base/status.h"

namespace shardwright {

std::string ToString(const CallSite& site) {
  const std::string_view path = site.file_name();
  return absl::StrCat(path.substr(path.rfind('/') + 1), ":", site.line());
}

absl::Status At(const CallSite& site, const absl::Status& status) {
  const bool is_misuse =
      absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status);
  return is_misuse && site.line() > 0 ? WithContext(status, ToString(site))
                                      : status;
}

}  // namespace shardwright
