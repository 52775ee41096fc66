#include "shardwright/tests/app/cli/subprocess.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "catch2/catch_test_macros.hpp"

namespace shardwright::testing {
namespace {

// The reading end, then the writing end.
using Channel = std::array<int, 2>;

Channel OpenPipe() {
  Channel ends = {};
  REQUIRE(pipe2(ends.data(), O_CLOEXEC) == 0);
  return ends;
}

Channel OpenTerminal() {
  const int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  REQUIRE(unlockpt(master) == 0);
  return {master, open(ptsname(master), O_WRONLY | O_NOCTTY)};
}

bool ReadMore(int descriptor, std::string& text) {
  std::array<char, 4096> buffer = {};
  const ssize_t count = read(descriptor, buffer.data(), buffer.size());
  if (count > 0) text.append(buffer.data(), count);
  return count > 0;
}

[[noreturn]] void Become(std::vector<std::string>& command,
                         const Launch& launch) {
  // A missing model.from is a name on the hub, which no test may reach.
  setenv("HF_HUB_OFFLINE", "1", 1);
  setenv("HF_HOME", "/nonexistent", 1);
  for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN",
                           "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH"}) {
    unsetenv(name);
  }
  for (const auto& [name, value] : launch.environment) {
    setenv(name.c_str(), value.c_str(), 1);
  }
  for (const auto& [resource, bytes] :
       {std::pair(RLIMIT_FSIZE, launch.max_file_bytes),
        std::pair(RLIMIT_AS, launch.max_memory_bytes)}) {
    if (!bytes) continue;
    const rlimit limit = {static_cast<rlim_t>(*bytes),
                          static_cast<rlim_t>(*bytes)};
    setrlimit(resource, &limit);
  }
  // Whatever the test itself was started with.
  for (const int number : {SIGHUP, SIGPIPE}) std::signal(number, SIG_DFL);
  if (launch.ignored_signal != 0) std::signal(launch.ignored_signal, SIG_IGN);
  std::vector<char*> argv(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) argv[i] = command[i].data();
  if (chdir(launch.folder.c_str()) != 0) _exit(127);
  if (!launch.input.empty())
    dup2(open(launch.input.c_str(), O_RDONLY), STDIN_FILENO);
  execv(argv[0], argv.data());
  _exit(127);
}

}  // namespace

Outcome RunProgram(const std::string& program,
                   std::vector<std::string> arguments, const Launch& launch) {
  arguments.insert(arguments.begin(), std::filesystem::absolute(program));
  Channel out = OpenPipe();
  Channel err = launch.terminal ? OpenTerminal() : OpenPipe();
  const pid_t child = fork();
  if (child == 0) {
    dup2(out[1], STDOUT_FILENO);
    dup2(err[1], STDERR_FILENO);
    Become(arguments, launch);
  }
  REQUIRE(child > 0);
  close(out[1]);
  close(err[1]);

  Outcome outcome;
  bool must_signal =
      launch.signal != 0 || launch.before_signal || launch.hangs_up;
  do {
    if (must_signal &&
        outcome.err.find(launch.signal_after) != std::string::npos) {
      if (launch.hangs_up) {
        close(std::exchange(out[0], -1));
        close(std::exchange(err[0], -1));
      }
      if (launch.before_signal) launch.before_signal(child);
      kill(child, launch.signal);
      must_signal = false;
    }
  } while (ReadMore(err[0], outcome.err));
  while (ReadMore(out[0], outcome.out)) continue;
  close(out[0]);
  close(err[0]);

  int status = 0;
  rusage usage = {};
  REQUIRE(wait4(child, &status, 0, &usage) == child);
  outcome.peak_resident_bytes = usage.ru_maxrss * 1024;
  outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  return outcome;
}

}  // namespace shardwright::testing
