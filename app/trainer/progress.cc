#include "shardwright/app/trainer/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "shardwright/app/report/format.h"

namespace shardwright::trainer {
namespace {

constexpr double kRedrawSeconds = 0.1;
// A log gets about this many lines, and one at least this often.
constexpr int64_t kLogLines = 20;
constexpr double kLogSeconds = 30;
constexpr double kSpeedDecay = 0.9;
constexpr std::string_view kClearLine = "\r\x1b[K";

struct Field {
  int rank = 0;  // The field of the highest rank is the first to be left out.
  std::string text;
  std::string brief = text;
};

// Joins the fields into a line that leaves the last of `columns` free.
std::string Fit(std::vector<Field> fields, std::optional<int> columns) {
  const auto join = [&](std::string Field::* form) {
    return absl::StrJoin(
        fields, "  ",
        [&](std::string* out, const Field& field) { *out += field.*form; });
  };
  std::string line = join(&Field::text);
  while (columns && std::ssize(line) >= *columns && !fields.empty()) {
    line = join(&Field::brief);
    fields.erase(std::ranges::max_element(fields, {}, &Field::rank));
  }
  return line;
}

std::string DescribeRewards(const Rewards& rewards) {
  return absl::StrFormat("margin %.3g  accuracy %.2f", rewards.margin,
                         rewards.accuracy);
}

}  // namespace

std::string FormatDuration(double seconds) {
  const int64_t whole = std::llround(std::min(seconds, 1e15));
  if (whole < 60) return absl::StrFormat("%ds", whole);
  if (whole < 3600) return absl::StrFormat("%dm%02ds", whole / 60, whole % 60);
  return absl::StrFormat("%dh%02dm", whole / 3600, whole / 60 % 60);
}

std::optional<int> TerminalColumns() {
  const char* term = std::getenv("TERM");
  winsize size = {};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 ||
      (term != nullptr && std::string_view(term) == "dumb")) {
    return std::nullopt;
  }
  return size.ws_col == 0 ? 80 : size.ws_col;
}

void Progress::EndLine() {
  if (line_is_open_) out_ << '\n';
  line_is_open_ = false;
}

void Progress::Update(const StepRecord& record, double elapsed) {
  const StepResult& result = record.result;
  tokens_ = (kSpeedDecay * tokens_) + static_cast<double>(record.work.tokens);
  flops_ = (kSpeedDecay * flops_) + record.work.flops;
  seconds_ = (kSpeedDecay * seconds_) + record.seconds;
  const std::string step = absl::StrFormat("step %d/%d", result.step, steps_);

  if (result.skipped && result.loss_scale) {
    Print(absl::StrFormat(
        "%s  skipped: an overflow at loss scale %.10g (loss %g)", step,
        *result.loss_scale, result.loss));
  } else if (result.skipped) {
    Print(absl::StrFormat("%s  skipped: the gradient is not finite (loss %g)",
                          step, result.loss));
  } else if (IsDue(result.step, elapsed)) {
    shown_at_ = elapsed;
    const std::string line = Describe(record, elapsed);
    if (columns_) {
      Redraw(line);
    } else {
      Print(line);
    }
  }
  if (record.validation) ShowValidation(result.step, *record.validation);
}

void Progress::ShowValidation(int64_t step, const ValidationLoss& validation) {
  Print(absl::StrFormat(
      "step %d/%d  validation loss %.4f%s", step, steps_, validation.loss,
      validation.rewards ? "  " + DescribeRewards(*validation.rewards) : ""));
  for (const auto& [name, loss] : validation.sources) {
    Print(absl::StrFormat("  %.4f  %s", loss, name));
  }
}

std::string Progress::Describe(const StepRecord& record, double elapsed) const {
  const StepResult& result = record.result;
  const double left = elapsed * static_cast<double>(steps_ - result.step) /
                      static_cast<double>(result.step - resumed_);
  const std::string total =
      report::FormatCount(static_cast<double>(record.total_tokens));
  const double speed = tokens_ / seconds_;
  std::vector<Field> fields = {
      {0, absl::StrFormat("step %d/%d", result.step, steps_)},
      {1, absl::StrFormat("loss %.4f", result.loss)},
      {8, absl::StrFormat("norm %.3g", result.grad_norm)},
      {3, absl::StrFormat("lr %.3g", result.lr),
       absl::StrFormat("lr %.2g", result.lr)},
      {4, absl::StrFormat("epoch %.2f", record.epoch)},
      {5, total + " tokens", total + " tok"},
      {6, absl::StrFormat("%.0f tokens/s", speed),
       report::FormatCount(speed) + " tok/s"}};
  if (record.rewards) {
    fields.insert(fields.begin() + 2,
                  {3, DescribeRewards(*record.rewards),
                   absl::StrFormat("acc %.2f", record.rewards->accuracy)});
  }
  if (peak_flops_) {
    fields.emplace_back(
        7,
        absl::StrFormat("MFU %.0f%%", 100 * flops_ / seconds_ / *peak_flops_));
  }
  fields.emplace_back(2, FormatDuration(left) + " left");
  return Fit(std::move(fields), columns_);
}

bool Progress::IsDue(int64_t step, double elapsed) const {
  if (step == resumed_ + 1 || step == steps_) return true;
  if (columns_) return !line_is_open_ || elapsed - shown_at_ >= kRedrawSeconds;
  return step % std::max<int64_t>(1, steps_ / kLogLines) == 0 ||
         elapsed - shown_at_ >= kLogSeconds;
}

void Progress::Print(const std::string& line) {
  out_.clear();  // A disk that was full may have room again.
  out_ << absl::StrFormat("%s%s\n", line_is_open_ ? kClearLine : "", line)
       << std::flush;
  line_is_open_ = false;
}

void Progress::Redraw(const std::string& line) {
  // A line that wrapped could not be drawn over.
  out_ << absl::StrFormat("%s%s", kClearLine, line.substr(0, *columns_ - 1))
       << std::flush;
  line_is_open_ = true;
}

}  // namespace shardwright::trainer
