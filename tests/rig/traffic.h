// Counts the bytes of device memory that kernels move, in a program that links
// :counting_platform. The host's compiler instruments every load and store of
// the kernels there, so the count needs no help from their code.
//
// The model is a GPU with little cache, and none for a thread's own use:
//
// - The first access to a 32-byte sector moves all of it.
// - The sector then stays in the cache while 128 KiB more are moved, or until
//   the launch ends. So a bias or an index that many threads read is cheap.
// - A thread that loads or stores the same bytes again moves them again.
// - A store leaves nothing for a load, nor a load for a store.

#ifndef SHARDWRIGHT_TESTS_RIG_TRAFFIC_H_
#define SHARDWRIGHT_TESTS_RIG_TRAFFIC_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace shardwright::rig {

struct Traffic {
  int64_t loaded = 0;
  int64_t stored = 0;

  bool operator==(const Traffic&) const = default;
};

// The traffic to `memory`, an allocation, while `work` runs. That must wait for
// the kernels that it launches.
Traffic CountTraffic(std::span<const std::byte> memory,
                     const std::function<void()>& work);

}  // namespace shardwright::rig

#endif  // SHARDWRIGHT_TESTS_RIG_TRAFFIC_H_
