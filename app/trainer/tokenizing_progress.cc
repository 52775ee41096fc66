#include "shardwright/app/trainer/tokenizing_progress.h"

#include "absl/strings/str_cat.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/signals.h"
#include "shardwright/base/text.h"

namespace shardwright::trainer {

absl::Status TokenizingProgress::operator()(const io::InputFile& file,
                                            int64_t done) {
  return (*this)(absl::StrCat("Tokenizing ", file.path(), ": ",
                              100 * done / file.size(), "% of ",
                              FormatBytes(file.size())));
}

absl::Status TokenizingProgress::operator()(std::string_view activity) {
  constexpr std::chrono::seconds kInterval(3);
  if (StopSignal() != 0) return Stopped(StopSignal());
  if (const auto now = std::chrono::steady_clock::now();
      now - shown_ >= kInterval) {
    shown_ = now;
    Log(activity);
  }
  return absl::OkStatus();
}

}  // namespace shardwright::trainer
