#include "shardwright/io/append_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "shardwright/base/status.h"

namespace shardwright::io {

absl::Status AppendLog::Append(std::string_view bytes) {
  waiting_ += bytes;
  const int descriptor =
      open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  int error = descriptor < 0 ? errno : 0;
  while (error == 0 && !waiting_.empty()) {
    const ssize_t count = write(descriptor, waiting_.data(), waiting_.size());
    if (count >= 0) {
      waiting_.erase(0, count);
    } else if (errno != EINTR) {
      error = errno;
    }
  }
  if (descriptor >= 0) close(descriptor);
  if (error == 0) return absl::OkStatus();
  return Internal("cannot write ", path_.native(), ": ",
                  std::generic_category().message(error));
}

}  // namespace shardwright::io
