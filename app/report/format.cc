#include "shardwright/app/report/format.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace shardwright::report {
namespace {

// Three digits of a value below 1000, and all whole digits of a larger one.
std::string Digits(double value) {
  const int decimals = (value < 99.95 ? 1 : 0) + (value < 9.995 ? 1 : 0);
  return absl::StrFormat("%.*f", decimals, value);
}

}  // namespace

double Ratio(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

std::string FormatCount(double count) {
  for (const auto& [unit, scale] :
       {std::pair("T", 1e12), {"B", 1e9}, {"M", 1e6}, {"K", 1e3}}) {
    if (count >= 0.9995 * scale) return Digits(count / scale) + unit;
  }
  return absl::StrFormat("%.0f", count);
}

std::string FormatShare(int64_t part, int64_t whole) {
  if (part == 0) return "none";
  if (part == whole) return "all";
  const double percent = 100 * Ratio(part, whole);
  if (percent < 1) return "<1%";
  return percent > 99 ? ">99%" : absl::StrFormat("%.0f%%", percent);
}

std::string FormatSeconds(double seconds) {
  if (seconds >= 0.9995) return Digits(seconds) + " s";
  if (seconds >= 0.9995e-3) return Digits(seconds * 1e3) + " ms";
  return absl::StrFormat("%.0f us", seconds * 1e6);
}

}  // namespace shardwright::report
