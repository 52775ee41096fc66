#include "shardwright/passes/shard/matrix_rounds.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "shardwright/base/integer.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/state.h"

namespace shardwright {
namespace {

// A rank's part of a round has at most this share of all the elements, and at
// most this many of them, unless the smallest possible round is larger.
constexpr int64_t kShareOfElements = 16;
constexpr int64_t kMostRoundElements = int64_t{1} << 24;

// Appends the rounds for `members`, which are all like `kind`.
void DealAlike(const MatrixParameter& kind, const std::vector<size_t>& members,
               int ranks, int64_t limit, std::vector<MatrixRound>& rounds) {
  using enum MatrixRound::Exchange;
  const int64_t rows = kind.shape.end()[-2];
  const int64_t columns = kind.shape.back();
  const int64_t elements = Elements(kind.shape);
  const int64_t stacked = elements / (rows * columns);

  // The fewest parameters that leave no rank idle, and the elements of theirs
  // that one rank holds.
  MatrixRound::Exchange exchange = kAllToAll;
  int64_t fewest = ranks;
  int64_t held = elements;
  if (ranks == 1 ||
      (kind.sharded && kind.split.group.empty() && stacked % ranks == 0)) {
    exchange = kNone;
    fewest = 1;
    held = elements / ranks;
  } else if (!kind.sharded) {
    exchange = kAllGather;
    fewest = ranks / std::gcd(stacked, ranks);
    held = fewest * elements;
  }
  const int64_t most = fewest * std::max<int64_t>(limit / held, 1);
  for (auto next = members.begin(); next != members.end();) {
    const int64_t count = std::min<int64_t>(most, members.end() - next);
    const int64_t each = exchange == kAllToAll
                             ? CeilDiv(count, ranks) * stacked
                             : CeilDiv(count * stacked, ranks);
    rounds.push_back({.exchange = exchange,
                      .kind = kind,
                      .parameters = {next, next + count},
                      .matrices = count * stacked,
                      .batch = {each, rows, columns}});
    next += count;
  }
}

}  // namespace

MatrixParameter MatrixParameter::Of(const Shape& part, const Decision& decision,
                                    const Mesh& mesh) {
  const WeightSplit& split = decision.split;
  if (split.group.Has(MeshAxis::kTensor))
    return {WholeShape(part, split, mesh), true, decision.owners(), split};
  // A part of a stack of experts is whole matrices.
  return {part, decision.sharded,
          decision.sharded ? split.sharers() : split.holders()};
}

std::vector<MatrixRound> DealMatrices(
    const std::vector<MatrixParameter>& parameters, const Mesh& mesh) {
  std::map<MatrixParameter, std::vector<size_t>> alike;
  int64_t total = 0;
  for (size_t i = 0; i < parameters.size(); ++i) {
    alike[parameters[i]].push_back(i);
    total += Elements(parameters[i].shape);
  }
  const int64_t limit = std::min(total / kShareOfElements, kMostRoundElements);
  std::vector<MatrixRound> rounds;
  for (const auto& [kind, members] : alike) {
    DealAlike(kind, members, mesh.Size(kind.group), limit, rounds);
  }
  // The first exchange and the last have no transform to hide behind. The
  // largest rounds go in the middle, so those two are short.
  std::ranges::stable_sort(rounds, {}, [](const MatrixRound& round) {
    return Elements(round.batch);
  });
  std::vector<MatrixRound> ordered(rounds.size());
  for (size_t i = 0; i < rounds.size(); ++i) {
    ordered[i % 2 == 0 ? i / 2 : rounds.size() - 1 - (i / 2)] =
        std::move(rounds[i]);
  }
  return ordered;
}

std::vector<double> TransformSeconds(const std::vector<MatrixRound>& rounds,
                                     const MatrixRule& rule,
                                     const CostModel& costs) {
  std::map<Shape, double> by_batch;
  std::vector<double> seconds;
  seconds.reserve(rounds.size());
  for (const MatrixRound& round : rounds) {
    const auto [entry, is_new] = by_batch.try_emplace(round.batch);
    if (is_new) {
      GraphBuilder builder;
      rule.Transform(
          builder.AddOne("reserve", {}, {}, {{DType::kBF16, round.batch}}));
      entry->second = ComputeClock(builder.graph(), costs).back();
    }
    seconds.push_back(entry->second);
  }
  return seconds;
}

}  // namespace shardwright
