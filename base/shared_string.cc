#include "shardwright/base/shared_string.h"

#include <mutex>
#include <string>
#include <unordered_set>
#include <utility>

namespace shardwright {

SharedString::SharedString(std::string text) {
  if (text.empty()) return;
  static std::mutex mutex;
  static auto* const texts = new std::unordered_set<std::string>;
  const std::scoped_lock lock(mutex);
  text_ = &*texts->insert(std::move(text)).first;
}

}  // namespace shardwright
