#ifndef SHARDWRIGHT_HUB_OBSERVER_H_
#define SHARDWRIGHT_HUB_OBSERVER_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"

namespace shardwright::hub {

// Hears how downloads go. An error from it ends them, and keeps what has come.
class Observer {
 public:
  virtual ~Observer() = default;

  // It is called before a file's first byte, and then after each piece.
  virtual absl::Status OnProgress(std::string_view file, int64_t done,
                                  int64_t size) = 0;
  // It is called often for as long as another process downloads the file.
  virtual absl::Status OnWait(std::string_view file) = 0;
  virtual void OnWarning(std::string_view message) = 0;
};

}  // namespace shardwright::hub

#endif  // SHARDWRIGHT_HUB_OBSERVER_H_
