#ifndef SHARDWRIGHT_BASE_REGISTRY_H_
#define SHARDWRIGHT_BASE_REGISTRY_H_

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"

namespace shardwright {

// Things that a program makes known by name. None is ever changed or removed,
// so a pointer to one stays valid. Thread-safe.
template <typename T>
class Registry {
 public:
  // `kind` is for messages, as in "there is no pass 'x'".
  explicit Registry(std::string_view kind) : kind_(kind) {}

  absl::Status Add(const std::string& name, T item) {
    const std::scoped_lock lock(mutex_);
    if (items_.emplace(name, std::move(item)).second) return absl::OkStatus();
    return Taken(name);
  }

  absl::Status Taken(std::string_view name) const {
    return Invalid("the ", kind_, " '", name, "' exists already");
  }

  // Null if there is none.
  const T* Find(std::string_view name) const {
    const std::scoped_lock lock(mutex_);
    const auto found = items_.find(name);
    return found == items_.end() ? nullptr : &found->second;
  }

  // A copy, or an error with the nearest name.
  absl::StatusOr<T> Get(std::string_view name) const {
    if (const T* item = Find(name)) return *item;
    const std::vector<std::string> names = Names();
    const std::string hint = DidYouMean(name, names);
    return Invalid(
        "there is no ", kind_, " '", name, "'",
        hint.empty() ? "; there are " + absl::StrJoin(names, ", ") : hint);
  }

  std::vector<std::string> Names() const {
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> names;
    names.reserve(items_.size());
    for (const auto& [name, item] : items_) names.push_back(name);
    return names;
  }

 private:
  std::string_view kind_;
  mutable std::mutex mutex_;
  std::map<std::string, T, std::less<>> items_;
};

// Refuses a name that a config, a file name or the text IR could not hold.
inline absl::Status CheckName(std::string_view kind, std::string_view name) {
  if (!name.empty() && name[0] >= 'a' && name[0] <= 'z' &&
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") ==
          std::string_view::npos) {
    return absl::OkStatus();
  }
  return Invalid("the ", kind, " name '", name,
                 "' must be a lower-case letter, then any of those, digits "
                 "and '_'");
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_BASE_REGISTRY_H_
