#ifndef SHARDWRIGHT_TESTS_CUDA_WARNINGS_H_
#define SHARDWRIGHT_TESTS_CUDA_WARNINGS_H_

#include <iostream>
#include <sstream>
#include <string>

namespace shardwright::cuda {

// Takes what is written to standard error while it lives. Each fallback from a
// fast kernel writes a warning there.
class Warnings {
 public:
  Warnings() : before_(std::cerr.rdbuf(written_.rdbuf())) {}
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;
  ~Warnings() { std::cerr.rdbuf(before_); }

  std::string text() const { return written_.str(); }

 private:
  std::ostringstream written_;
  std::streambuf* before_;
};

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_TESTS_CUDA_WARNINGS_H_
