#ifndef SHARDWRIGHT_DATA_CACHE_DIGEST_H_
#define SHARDWRIGHT_DATA_CACHE_DIGEST_H_

#include <memory>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace shardwright::data {

// A 128-bit hash that names content. It is no defence against forgery.
class Digest {
 public:
  Digest();

  void Add(std::string_view bytes);
  // Adds the length too, so that neighbouring fields cannot run together.
  void AddField(std::string_view text);
  std::string Hex() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_CACHE_DIGEST_H_
