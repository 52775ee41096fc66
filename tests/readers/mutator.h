#ifndef SHARDWRIGHT_TESTS_READERS_MUTATOR_H_
#define SHARDWRIGHT_TESTS_READERS_MUTATOR_H_

#include <cstddef>
#include <cstdint>
#include <random>
#include <string>

namespace shardwright::testing {

// Damages files, the same way for one seed on every machine.
class Mutator {
 public:
  explicit Mutator(uint32_t seed) : random_(seed) {}

  size_t Below(size_t limit) { return random_() % limit; }

  // One to three edits: of bytes, of spans, and of numbers to extreme ones.
  std::string Mutate(std::string text);

 private:
  void Edit(std::string& text);

  std::mt19937 random_;
};

}  // namespace shardwright::testing

#endif  // SHARDWRIGHT_TESTS_READERS_MUTATOR_H_
