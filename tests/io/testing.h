// For tests of code that reads and writes files.

#ifndef SHARDWRIGHT_TESTS_IO_TESTING_H_
#define SHARDWRIGHT_TESTS_IO_TESTING_H_

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shardwright::testing {

// Ends the test case on an error.
void Must(const absl::Status& status);

template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

// Checks that `status` blames the user, in one line that has all of `parts`.
void CheckRefused(const absl::Status& status,
                  std::initializer_list<std::string_view> parts);

// A new, empty folder, which is removed with this object.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const;

  // Creates missing folders, and returns the file's path.
  std::string Write(std::string_view name, std::string_view content) const;
  std::string Read(std::string_view name) const;
  // The sorted names in a subfolder, hidden ones too.
  std::vector<std::string> List(std::string_view name = "") const;

 private:
  std::string path_;
};

// The bytes of `values` as they lie in memory.
template <typename T>
std::string Bytes(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()),
          values.size() * sizeof(T)};
}

}  // namespace shardwright::testing

#endif  // SHARDWRIGHT_TESTS_IO_TESTING_H_
