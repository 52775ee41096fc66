#include "shardwright/hub/retry.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace shardwright::hub {

bool Retry::After(absl::StatusOr<HttpResponse>& result) {
  constexpr int kLongestSeconds = 60;
  std::chrono::milliseconds delay = settings_.retry_delay * (1 << failures_);
  if (result.ok() && (result->status == 408 || result->status == 429 ||
                      result->status >= 500)) {
    if (int asked = 0;
        absl::SimpleAtoi(result->Header("retry-after"), &asked)) {
      delay = std::max<std::chrono::milliseconds>(
          delay, std::chrono::seconds(std::min(asked, kLongestSeconds)));
    }
    result = absl::UnavailableError(
        absl::StrCat(HostOf(settings_.endpoint),
                     " is busy or failing (HTTP status ", result->status, ")"));
  }
  if (!absl::IsUnavailable(result.status()) || ++failures_ >= tries_) {
    return false;
  }
  observer_.OnWarning(
      absl::StrCat(result.status().message(), "; trying again"));
  std::this_thread::sleep_for(delay);
  return true;
}

}  // namespace shardwright::hub
