#include "shardwright/comm/job.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "shardwright/base/status.h"

namespace shardwright {
namespace {

class OneProcess : public Job {
 public:
  int process() const override { return 0; }
  int processes() const override { return 1; }
  absl::StatusOr<std::vector<std::string>> Exchange(
      std::string_view /*purpose*/, std::string_view mine) override {
    return std::vector{std::string(mine)};
  }
};

std::string Pack(const Job::Facts& facts) {
  std::string bytes;
  for (const auto& [name, value] : facts) {
    bytes.append(name).append(1, '\0').append(value).append(1, '\0');
  }
  return bytes;
}

Job::Facts Unpack(std::string_view bytes) {
  const std::vector<std::string> words = absl::StrSplit(bytes, '\0');
  Job::Facts facts;
  for (size_t i = 0; i + 1 < words.size(); i += 2) {
    facts[words[i]] = words[i + 1];
  }
  return facts;
}

}  // namespace

Job& Job::Alone() {
  static auto* const job = new OneProcess;
  return *job;
}

absl::StatusOr<std::string> Job::Broadcast(std::string_view purpose,
                                           std::string_view mine) {
  SW_ASSIGN_OR_RETURN(std::vector<std::string> all,
                      Exchange(purpose, leads() ? mine : ""));
  return std::move(all.front());
}

absl::Status Job::Agree(std::string_view purpose, const absl::Status& mine) {
  std::string bytes;
  if (!mine.ok()) {
    bytes.append(1, static_cast<char>(mine.code())).append(mine.message());
  }
  SW_ASSIGN_OR_RETURN(const std::vector<std::string> all,
                      Exchange(purpose, bytes));
  if (std::ranges::count(all, bytes) == processes()) return mine;
  const auto failed = std::ranges::find_if_not(all, &std::string::empty);
  return {static_cast<absl::StatusCode>(failed->front()),
          absl::StrCat("rank ", failed - all.begin(), ": ", failed->substr(1))};
}

absl::Status Job::Compare(std::string_view purpose, const Facts& mine) {
  SW_ASSIGN_OR_RETURN(const std::string bytes, Broadcast(purpose, Pack(mine)));
  const Facts leader = Unpack(bytes);
  const auto [ours, theirs] = std::ranges::mismatch(mine, leader);
  if (ours == mine.end() && theirs == leader.end()) {
    return Agree(purpose, absl::OkStatus());
  }
  const bool is_ours = theirs == leader.end() ||
                       (ours != mine.end() && ours->first < theirs->first);
  const std::string& name = (is_ours ? ours : theirs)->first;
  const auto value = [&](const Facts& facts) {
    return facts.contains(name) ? facts.at(name) : "missing";
  };
  return Agree(purpose,
               Invalid(name, " is ", value(mine), ", and on rank 0 it is ",
                       value(leader),
                       "; every rank needs the same program, config and data"));
}

}  // namespace shardwright
