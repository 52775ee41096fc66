#ifndef SHARDWRIGHT_RUNTIME_ARENAS_H_
#define SHARDWRIGHT_RUNTIME_ARENAS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/ir/program.h"
#include "shardwright/runtime/device.h"

namespace shardwright {

class DiskArena;
class Pacer;

// One rank's memory in each tier, and the copies between them. It must outlive
// the work that it queues.
class Arenas {
 public:
  struct Options {
    TierBytes bytes;
    std::string disk_folder;
    // Bytes a second in each direction. Empty leaves the rate alone.
    std::optional<double> host_rate;
    std::optional<double> disk_rate;
  };

  // The disk's arena holds zeros. The others' contents are undefined.
  static absl::StatusOr<std::unique_ptr<Arenas>> Create(Device& device,
                                                        const Options& options);
  ~Arenas();

  const TierBytes& bytes() const { return options_.bytes; }

  // Returns the memory of a range on the device or the host.
  std::span<std::byte> At(Range range) const;

  // Queues a copy between two tiers. One from or to the disk must be on the
  // stream of its Route. Where a rate applies, copies take turns in each
  // direction, and one between the disk and the device goes at the lesser rate.
  absl::Status Move(Range to, Range from, Stream& stream);

  // Fails if something that was read from the disk may have been wrong.
  absl::Status CheckIntact() const;

  // These are for use between steps. They wait for the copy, which is not
  // throttled. `stream` is any of the device's. A write to the disk begins on a
  // multiple of kDiskAlignment, and zeroes the rest of its last block.
  absl::Status Read(Range from, void* to, Stream& stream) const;
  absl::Status Write(Range to, const void* from, Stream& stream) const;

 private:
  explicit Arenas(Options options);

  std::optional<double> RateOf(Tier from, Tier to) const;
  absl::Status Queue(Range to, Range from, Stream& stream) const;

  Options options_;
  Memory device_;
  Memory host_;
  std::unique_ptr<DiskArena> disk_;
  std::map<StreamId, std::unique_ptr<Pacer>> links_;  // By Route::stream.
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_RUNTIME_ARENAS_H_
