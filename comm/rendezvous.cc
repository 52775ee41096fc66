#include "shardwright/comm/rendezvous.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <random>
#include <sstream>
#include <system_error>
#include <thread>
#include <vector>

#include "shardwright/base/status.h"

namespace shardwright {
namespace {

namespace fs = std::filesystem;

constexpr Seconds kInterval(0.02);

// One follower's two files.
class Mailbox {
 public:
  Mailbox(const fs::path& folder, const Launcher& launcher, int rank)
      : stem_(folder / absl::StrCat(".", launcher.id, ".", rank)) {}

  std::string question() const { return stem_ + ".question"; }
  std::string answer() const { return stem_ + ".answer"; }

  void Clear() const {
    std::error_code ignored;
    fs::remove(question(), ignored);
    fs::remove(answer(), ignored);
  }

 private:
  std::string stem_;
};

std::optional<std::string> Read(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) return std::nullopt;
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

// A reader sees all of it or nothing. Only the owner may read it, as NCCL's id
// lets anyone join.
absl::Status Write(const std::string& path, std::string_view content) {
  const std::string part = path + ".part";
  const int file =
      open(part.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  if (file >= 0) {
    const bool whole =
        write(file, content.data(), content.size()) == std::ssize(content);
    if (close(file) == 0 && whole && rename(part.c_str(), path.c_str()) == 0) {
      return absl::OkStatus();
    }
  }
  const std::error_code error(errno, std::generic_category());
  unlink(part.c_str());
  return Internal("cannot write ", path, ": ", error.message());
}

// Opening the folder makes an NFS client forget which names were missing.
void Pause(const fs::path& folder) {
  std::this_thread::sleep_for(kInterval);
  std::error_code ignored;
  const fs::directory_iterator listing(folder, ignored);
}

std::string Joining(const fs::path& folder) {
  return absl::StrCat("joining through ", folder.string(),
                      ", which every rank must see");
}

absl::StatusOr<std::string> Ask(const Mailbox& mailbox, const fs::path& folder,
                                const Deadline& deadline) {
  std::random_device random;
  const std::string word =
      absl::StrCat(random(), "-", random(), "-", random(), "\n");
  SW_RETURN_IF_ERROR(Write(mailbox.question(), word));
  for (; !deadline.passed(); Pause(folder)) {
    const std::string answer = Read(mailbox.answer()).value_or("");
    if (answer.starts_with(word)) return answer.substr(word.size());
  }
  return deadline.Missed(Joining(folder), std::vector{0});
}

// A follower has its answer when it has removed it.
absl::Status Answer(const Launcher& launcher, const fs::path& folder,
                    std::string_view message, const Deadline& deadline) {
  std::map<int, std::string> answered;  // By rank, while it waits.
  for (int rank = 1; rank < launcher.size; ++rank) answered[rank];
  for (; !answered.empty() && !deadline.passed(); Pause(folder)) {
    for (auto next = answered.begin(); next != answered.end();) {
      const auto entry = next++;
      const Mailbox mailbox(folder, launcher, entry->first);
      const std::optional<std::string> word = Read(mailbox.question());
      if (word && *word != entry->second) {
        entry->second = *word;
        SW_RETURN_IF_ERROR(
            Write(mailbox.answer(), absl::StrCat(*word, message)));
      } else if (!entry->second.empty() && !Read(mailbox.answer())) {
        answered.erase(entry);
      }
    }
  }
  if (answered.empty()) return absl::OkStatus();
  std::vector<int> missing;
  for (const auto& [rank, word] : answered) {
    missing.push_back(rank);
    Mailbox(folder, launcher, rank).Clear();
  }
  return deadline.Missed(Joining(folder), missing);
}

}  // namespace

absl::StatusOr<std::string> PassThroughFolder(const Launcher& launcher,
                                              const std::string& folder,
                                              std::string_view message,
                                              Seconds timeout) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) return Invalid("cannot create ", folder, ": ", error.message());
  const Deadline deadline(timeout);
  if (launcher.rank == 0) {
    SW_RETURN_IF_ERROR(Answer(launcher, folder, message, deadline));
    return std::string(message);
  }
  const Mailbox mailbox(folder, launcher, launcher.rank);
  absl::StatusOr<std::string> answer = Ask(mailbox, folder, deadline);
  mailbox.Clear();
  return answer;
}

}  // namespace shardwright
