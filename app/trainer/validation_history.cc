#include "shardwright/app/trainer/validation_history.h"

#include <array>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

namespace shardwright::trainer {
namespace {

using Point = ValidationHistory::Point;

constexpr const char* kValidationData = "validation.data";
constexpr const char* kWithoutGain = "validation.without_gain";
constexpr auto kPoints = std::to_array<
    std::pair<const char*, std::optional<Point> ValidationHistory::*>>(
    {{"validation.initial", &ValidationHistory::initial},
     {"validation.latest", &ValidationHistory::latest},
     {"validation.best", &ValidationHistory::best},
     {"validation.kept", &ValidationHistory::kept}});

bool Beats(double loss, const std::optional<Point>& other) {
  return std::isfinite(loss) &&
         (!other || !std::isfinite(other->loss) || loss < other->loss);
}

std::optional<Point> ParsePoint(std::string_view text) {
  const std::pair<std::string_view, std::string_view> words =
      absl::StrSplit(text, ' ');
  Point point;
  if (absl::SimpleAtoi(words.first, &point.step) &&
      absl::SimpleAtod(words.second, &point.loss)) {
    return point;
  }
  return std::nullopt;
}

}  // namespace

ValidationHistory ValidationHistory::Load(const Job::Facts& metadata) {
  const auto text = [&](const char* key) {
    return metadata.contains(key) ? metadata.at(key) : "";
  };
  ValidationHistory history{.data = text(kValidationData)};
  for (const auto& [key, member] : kPoints) {
    history.*member = ParsePoint(text(key));
  }
  if (int64_t count = 0; absl::SimpleAtoi(text(kWithoutGain), &count)) {
    history.without_gain = count;
  }
  return history;
}

void ValidationHistory::Save(Job::Facts& metadata) const {
  if (data.empty()) return;
  metadata[kValidationData] = data;
  metadata[kWithoutGain] = absl::StrCat(without_gain);
  for (const auto& [key, member] : kPoints) {
    // With 17 digits a resumed run compares the very same numbers.
    if (const std::optional<Point>& point = this->*member) {
      metadata[key] = absl::StrFormat("%d %.17g", point->step, point->loss);
    }
  }
}

void ValidationHistory::Add(int64_t step, double loss) {
  if (step == 0) {
    initial = {step, loss};
    return;
  }
  if (Has(step)) return;
  latest = {step, loss};
  const bool is_best = Beats(loss, best);
  if (is_best) best = latest;
  without_gain = is_best && Beats(loss, initial) ? 0 : without_gain + 1;
}

bool ValidationHistory::BeatsKept(int64_t step) const {
  return latest && latest->step == step && Beats(latest->loss, kept);
}

std::optional<int64_t> ValidationHistory::kept_step() const {
  return kept ? std::optional(kept->step) : std::nullopt;
}

}  // namespace shardwright::trainer
