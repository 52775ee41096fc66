#include "shardwright/base/warning.h"

#include <iostream>
#include <mutex>
#include <set>

namespace shardwright {

void WarnOnce(const std::string& message) {
  static auto* const mutex = new std::mutex;
  static auto* const written = new std::set<std::string>;
  const std::scoped_lock lock(*mutex);
  if (written->insert(message).second)
    std::cerr << "warning: " + message + "\n";
}

}  // namespace shardwright
