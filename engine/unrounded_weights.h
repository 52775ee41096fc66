#ifndef SHARDWRIGHT_ENGINE_UNROUNDED_WEIGHTS_H_
#define SHARDWRIGHT_ENGINE_UNROUNDED_WEIGHTS_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "shardwright/engine/weight_source.h"
#include "shardwright/io/spool.h"
#include "shardwright/ir/dtype.h"

namespace shardwright {

// Knows where to find the fp32 values of frozen weights that are stored only in
// 16 bits: see Lasting. Pieces that 16 bits hold exactly need nothing.
// Thread-safe.
class UnroundedWeights {
 public:
  // `lasting` may be null.
  explicit UnroundedWeights(WeightSource lasting)
      : lasting_(std::move(lasting)) {}

  // Notes that `values` were stored as `dtype`, from element `offset` on. A
  // parameter is always cut into the same pieces. `are_from_source` spares
  // comparing them with the lasting source's.
  absl::Status Note(const std::string& name, int64_t offset,
                    std::span<const float> values, DType dtype,
                    bool are_from_source);

  // Replaces stored elements, which `values` holds widened, by their
  // originals. If the source no longer has those, it warns and leaves them.
  absl::Status Restore(const std::string& name, int64_t offset,
                       std::span<float> values, DType dtype) const;

 private:
  enum class Place : uint8_t { kStoredCopy, kSource, kSpool };

  struct Piece {
    int64_t elements = 0;
    Place place = Place::kStoredCopy;
    // The piece's offset in the spool, once it has been written there.
    std::optional<int64_t> spool_offset;
  };

  WeightSource lasting_;
  mutable std::mutex mutex_;
  // By parameter and first element.
  std::map<std::string, std::map<int64_t, Piece>> pieces_;
  io::Spool spool_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_UNROUNDED_WEIGHTS_H_
