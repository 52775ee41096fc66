#include "shardwright/engine/parameter_layout.h"

#include <algorithm>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"

namespace shardwright {
namespace {

constexpr RankGroup kReplicas = {MeshAxis::kReplicate};

// The index-th run of `length` within `all`.
ParameterLayout::Run NthRun(ParameterLayout::Run all, int64_t index,
                            int64_t length) {
  const int64_t offset = std::min(all.offset + (index * length), all.end());
  return {offset, std::min(length, all.end() - offset)};
}

}  // namespace

int64_t ParameterLayout::shard_elements() const {
  return CeilDiv(part_elements(), mesh_.Size(sharers()));
}

ParameterLayout::Run ParameterLayout::Held(int rank, bool sharded) const {
  if (parts_.owner && parts_.owner != mesh_.IndexIn(parts_.group, rank))
    return {};
  const Run part{0, part_elements()};
  return sharded
             ? NthRun(part, mesh_.IndexIn(sharers(), rank), shard_elements())
             : part;
}

bool ParameterLayout::IsFirstHolder(int rank, bool sharded) const {
  return mesh_.IndexIn(kReplicas, rank) == 0 &&
         (sharded || mesh_.IndexIn(sharers(), rank) == 0);
}

ParameterLayout::Run ParameterLayout::Saved(int rank) const {
  return NthRun(Held(rank, /*sharded=*/true), mesh_.IndexIn(kReplicas, rank),
                CeilDiv(shard_elements(), mesh_.degrees.replicate));
}

std::pair<int, ParameterLayout::Run> ParameterLayout::FindSaved(
    int64_t element) const {
  const int64_t piece = element / piece_elements();
  const int64_t into_piece = element % piece_elements();
  const int64_t offset = (piece / part_count() * piece_elements()) + into_piece;
  const int64_t each = CeilDiv(shard_elements(), mesh_.degrees.replicate);
  int rank = 0;
  for (const auto& [group, index] :
       {std::pair<RankGroup, int64_t>(
            parts_.group, parts_.owner.value_or(piece % part_count())),
        {sharers(), offset / shard_elements()},
        {kReplicas, offset % shard_elements() / each}}) {
    rank = mesh_.Member(group, rank, static_cast<int>(index));
  }
  const Run saved = Saved(rank);
  return {rank,
          {offset - saved.offset,
           std::min(saved.end() - offset, piece_elements() - into_piece)}};
}

ParameterLayout::Run ParameterLayout::Within(int rank, Run whole) const {
  const int64_t piece = piece_elements();
  const int64_t round = piece * part_count();
  // How many of the part's elements come before one of the whole.
  const auto before = [&](int64_t element) {
    return (element / round * piece) +
           std::clamp<int64_t>((element % round) - (PartOf(rank) * piece), 0,
                               piece);
  };
  return {before(whole.offset), before(whole.end()) - before(whole.offset)};
}

absl::Status ParameterLayout::ForEachPiece(
    int rank, Run run,
    absl::FunctionRef<absl::Status(Run whole, int64_t done)> visit) const {
  const int64_t piece = piece_elements();
  const int64_t part = PartOf(rank);
  for (int64_t offset = run.offset; offset < run.end();) {
    const Run whole{
        (((offset / piece * part_count()) + part) * piece) + (offset % piece),
        std::min(piece - (offset % piece), run.end() - offset)};
    SW_RETURN_IF_ERROR(visit(whole, offset - run.offset));
    offset += whole.count;
  }
  return absl::OkStatus();
}

}  // namespace shardwright
