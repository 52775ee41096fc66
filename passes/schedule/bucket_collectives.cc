#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/passes/schedule/schedule.h"
#include "shardwright/passes/schedule/transfers.h"

namespace shardwright {
namespace {

// XLA's rule. A tensor above the cap travels alone, unless the bucket before it
// is less than half full and the two fit in twice the cap.
std::vector<Bucket> Split(const Graph& graph,
                          const std::vector<Collective>& collectives,
                          int64_t cap) {
  return MakeBuckets(graph, collectives,
                     [cap](int64_t held, const Collective& /*previous*/,
                           const Collective& next) {
                       const int64_t sum = held + next.bytes;
                       const bool joins = next.bytes > cap && 2 * held < cap &&
                                          sum - cap <= cap;
                       return sum > cap && !joins;
                     });
}

absl::StatusOr<bool> RunBucketCollectives(Graph& graph,
                                          const PassContext& context) {
  const TransferPolicy& policy = context.decisions.transfers();
  std::vector<Bucket> buckets =
      Split(graph, FindGathers(graph), policy.gather_bucket);
  for (Bucket& bucket :
       Split(graph, FindReductions(graph, /*between_replicas=*/false),
             policy.reduce_bucket)) {
    buckets.push_back(std::move(bucket));
  }
  SW_ASSIGN_OR_RETURN(const bool within, MergeBuckets(graph, buckets));
  if (context.target.degrees.replicate == 1) return within;
  SW_ASSIGN_OR_RETURN(
      const bool between,
      MergeBuckets(
          graph, Split(graph, FindReductions(graph, /*between_replicas=*/true),
                       policy.reduce_bucket)));
  return within || between;
}

}  // namespace

Pass BucketCollectives() {
  return {.name = "bucket_collectives",
          .run = RunBucketCollectives,
          .optional = true,
          .follows_plan = true};
}

}  // namespace shardwright
