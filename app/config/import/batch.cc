#include <cstdint>
#include <optional>
#include <string>

#include "shardwright/app/config/import/rules.h"
#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/engine/run_setup.h"

namespace shardwright::config {
namespace {

constexpr std::string_view kGlobal = "batch.global";
constexpr std::string_view kMicro = "batch.micro";

// Each is at most kMaxBatch, so no product overflows.
class Triple {
 public:
  Triple(const BatchTriple& entries, Overlay& overlay)
      : entries_(entries),
        overlay_(overlay),
        total_(Count(entries.total)),
        micro_(Count(entries.micro)),
        steps_(Count(entries.accumulation)) {}

  void Apply() {
    overlay_.Apply(entries_.total, kGlobal);
    overlay_.Apply(entries_.micro, kMicro);
    if (steps_) {
      ApplySteps(*steps_);
      return;
    }
    overlay_.MarkApplied(entries_.accumulation, kGlobal,
                         "of which the micro-steps follow");
    // Either size alone means one micro-step.
    if (total_ && entries_.micro.is_missing() &&
        entries_.accumulation.is_missing()) {
      overlay_.Default(entries_.accumulation, kMicro,
                       absl::StrCat(CeilDiv(batch().global, Batches())));
    } else if (micro_ && !overlay_.IsGiven(kGlobal)) {
      const int64_t each = *micro_ * Batches();
      overlay_.Default(
          entries_.total, kGlobal,
          absl::StrCat(entries_.total.is_auto() ? RoundUp(batch().global, each)
                                                : each));
    }
  }

 private:
  const EngineOptions::Batch& batch() const { return overlay_.options().batch; }

  std::optional<int64_t> Count(const Entry& entry) {
    const std::optional<int64_t> count =
        overlay_.Read(entry, Integer<int64_t>(1));
    if (count <= kMaxBatch) return count;
    overlay_.Fail(WithKeyName(
        *entry.node, entry.name,
        Mismatch(*entry.node, absl::StrCat("at most ", kMaxBatch))));
    return std::nullopt;
  }

  // So many ranks work on one micro-batch.
  int64_t RanksPerBatch() const {
    const PinnedDegrees& parallel = overlay_.options().parallel;
    return int64_t{parallel.tensor.value_or(1)} * parallel.context.value_or(1);
  }

  // The micro-batches that run side by side. The batch that is worked out holds
  // only for this many ranks, so those are pinned.
  int64_t Batches() {
    const absl::StatusOr<int> ranks = ChooseRanks(overlay_.options());
    overlay_.Fail(ranks.status());
    overlay_.config().engine.ranks = ranks.value_or(1);
    return CeilDiv(ranks.value_or(1), RanksPerBatch());
  }

  void ApplySteps(int64_t steps) {
    const Entry& entry = entries_.accumulation;
    const int64_t batches = Batches();
    const int64_t parts = steps * batches;
    if (!overlay_.IsGiven(kGlobal)) {
      const std::optional<int64_t> micro = micro_ ? micro_ : batch().micro;
      const int64_t global =
          micro ? *micro * parts : RoundUp(batch().global, parts);
      overlay_.Apply(entry, kGlobal, absl::StrCat(global));
    }
    const int64_t global = batch().global;
    const int64_t micro = batch().micro.value_or(CeilDiv(global, parts));
    const bool has_all = total_ && micro_ &&
                         !overlay_.IsOnCommandLine(kGlobal) &&
                         !overlay_.IsOnCommandLine(kMicro);
    const bool fits = CeilDiv(global, micro * batches) == steps ||
                      (total_ == global && !batch().micro);
    if (has_all ? global == micro * parts : fits) {
      overlay_.Apply(entry, kMicro, absl::StrCat(micro));
    } else if (overlay_.IsOnCommandLine(kMicro) &&
               !overlay_.IsOnCommandLine(kGlobal)) {
      overlay_.ReportConflict(entry, kMicro);
    } else {
      const bool has_ranks = global % (micro * steps) == 0;
      overlay_.ReportConflict(
          entry, kGlobal,
          absl::StrCat(
              ", which with micro-batches of ", micro, " on ",
              Plural(batches * RanksPerBatch(), "rank"), " makes a batch of ",
              micro * parts,
              has_ranks ? absl::StrCat(
                              " (it needs ranks=",
                              global / (micro * steps) * RanksPerBatch(), ")")
                        : ""));
    }
  }

  const BatchTriple& entries_;
  Overlay& overlay_;
  std::optional<int64_t> total_;
  std::optional<int64_t> micro_;
  std::optional<int64_t> steps_;
};

}  // namespace

void ApplyBatch(const BatchTriple& batch, Overlay& overlay) {
  // The arithmetic needs our own keys in range.
  overlay.Fail(
      WithKeyOrigin(overlay.config(),
                    CheckOptions({.batch = overlay.options().batch,
                                  .ranks = overlay.options().ranks,
                                  .parallel = overlay.options().parallel})));
  Triple triple(batch, overlay);
  if (overlay.ok()) triple.Apply();
}

}  // namespace shardwright::config
