#include "shardwright/comm/launched_job.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/runtime/communicator.h"

namespace shardwright {
namespace {

// Long enough for the others to meet the same error or finish a short step.
constexpr Seconds kBriefWait(3);

constexpr std::string_view kEnding = "ending the run";

// A letter is its purpose, a zero byte and its content. The content of an
// ending is the exit status in one byte, and the message.
std::string Seal(std::string_view purpose, std::string_view content) {
  return std::string(purpose).append(1, '\0').append(content);
}

std::string_view PurposeOf(std::string_view letter) {
  return letter.substr(0, letter.find('\0'));
}

// Empty if no process is ending.
std::optional<LaunchedJob::Ending> ReadEnding(
    const std::vector<std::string>& letters) {
  const auto ends = [](std::string_view letter) {
    return PurposeOf(letter) == kEnding;
  };
  const auto first = std::ranges::find_if(letters, ends);
  if (first == letters.end()) return std::nullopt;
  LaunchedJob::Ending ending;
  for (int rank = 0; rank < std::ssize(letters); ++rank) {
    const std::string& letter = letters[rank];
    if (!ends(letter)) continue;
    ending.exit_status = std::max<int>(
        ending.exit_status, static_cast<uint8_t>(letter[kEnding.size() + 1]));
    const std::string message = letter.substr(kEnding.size() + 2);
    if (message.empty() || !ending.message.empty()) continue;
    const bool shared =
        std::ranges::count(letters, letter) == std::ssize(letters);
    ending.message = shared ? message : WithRank(rank, message);
  }
  const auto busy = std::ranges::find_if_not(letters, ends);
  if (ending.exit_status != 0 || busy == letters.end()) return ending;
  return LaunchedJob::Ending{
      1, absl::StrCat("rank ", first - letters.begin(), " has ended, and rank ",
                      busy - letters.begin(), " is still ", PurposeOf(*busy))};
}

}  // namespace

LaunchedJob::LaunchedJob(Launcher launcher, Seconds timeout)
    : launcher_(std::move(launcher)), timeout_(timeout) {}

absl::StatusOr<std::vector<std::string>> LaunchedJob::Exchange(
    std::string_view purpose, std::string_view mine) {
  SW_RETURN_IF_ERROR(failure());
  error_is_shared_ = false;
  absl::StatusOr<std::vector<std::string>> letters =
      Gather(purpose, Seal(purpose, mine), timeout());
  if (!letters.ok()) return Fail(letters.status());
  ending_ = ReadEnding(*letters);
  const std::string_view leader = PurposeOf(letters->front());
  for (int rank = 1; rank < processes() && !ending_; ++rank) {
    if (const std::string_view other = PurposeOf((*letters)[rank]);
        other != leader) {
      ending_ = {1, absl::StrCat("rank ", rank, " is ", other,
                                 ", while rank 0 is ", leader)};
    }
  }
  if (ending_) return Fail(absl::AbortedError(ending_->message));
  for (std::string& letter : *letters) letter.erase(0, purpose.size() + 1);
  return letters;
}

absl::Status LaunchedJob::Agree(std::string_view purpose,
                                const absl::Status& mine) {
  const absl::Status status = Job::Agree(purpose, mine);
  error_is_shared_ = !status.ok();
  return status;
}

absl::Status LaunchedJob::Fail(const absl::Status& reason) {
  const std::scoped_lock lock(mutex_);
  failure_.Update(reason);
  return failure_;
}

absl::Status LaunchedJob::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

absl::StatusOr<LaunchedJob::Ending> LaunchedJob::End(const Ending& mine,
                                                     bool patient) {
  if (ending_) return *ending_;
  SW_RETURN_IF_ERROR(failure());
  patient = patient || error_is_shared_ || mine.exit_status == 0;
  const std::string content =
      static_cast<char>(mine.exit_status) + mine.message;
  const absl::StatusOr<std::vector<std::string>> letters =
      Gather(kEnding, Seal(kEnding, content),
             patient ? timeout() : std::min(timeout(), kBriefWait));
  if (!letters.ok()) return Fail(letters.status());
  ending_ = ReadEnding(*letters);
  Fail(absl::FailedPreconditionError("the job has ended")).IgnoreError();
  return ending_.value_or(mine);
}

void LaunchedJob::Kill(int exit_status) { std::_Exit(exit_status); }

absl::StatusOr<std::unique_ptr<Communicator>> LaunchedJob::ConnectCpu(
    KernelLibrary& /*kernels*/) {
  return Invalid("CPU ranks in several processes need MPI, and the processes ",
                 "of ", launcher_.name, " joined without it; use device: cuda");
}

std::string WithRank(int rank, std::string_view message) {
  if (message.starts_with("rank ")) return std::string(message);
  return absl::StrCat("rank ", rank, ": ", message);
}

}  // namespace shardwright
