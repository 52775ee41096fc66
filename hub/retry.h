#ifndef SHARDWRIGHT_HUB_RETRY_H_
#define SHARDWRIGHT_HUB_RETRY_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/hub/http.h"
#include "shardwright/hub/observer.h"
#include "shardwright/hub/settings.h"

namespace shardwright::hub {

// Decides whether a request is made again, and waits before it is.
class Retry {
 public:
  static constexpr int kTries = 6;

  Retry(const Settings& settings, Observer& observer, int tries = kTries)
      : settings_(settings), observer_(observer), tries_(tries) {}

  // Returns true, after a wait, if `result` is a failure that may pass and
  // there are tries left. A busy or failing server turns it into kUnavailable.
  bool After(absl::StatusOr<HttpResponse>& result);

  // Forgets the failures so far, for a download that has advanced.
  void Reset() { failures_ = 0; }

 private:
  const Settings& settings_;
  Observer& observer_;
  int tries_;
  int failures_ = 0;
};

}  // namespace shardwright::hub

#endif  // SHARDWRIGHT_HUB_RETRY_H_
