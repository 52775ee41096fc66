#ifndef SHARDWRIGHT_TESTS_APP_CLI_SUBPROCESS_H_
#define SHARDWRIGHT_TESTS_APP_CLI_SUBPROCESS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace shardwright::testing {

struct Launch {
  std::string folder = ".";
  std::map<std::string, std::string> environment;  // On top of the test's.
  std::string input;      // A file in `folder` to read as standard input.
  bool terminal = false;  // Whether standard error is one.
  std::optional<int64_t> max_file_bytes;
  std::optional<int64_t> max_memory_bytes;
  int ignored_signal = 0;  // As `nohup` has SIGHUP.
  // Once standard error has shown `signal_after`, `before_signal` is called
  // with the program's process id, and `signal` is sent unless it is 0.
  int signal = 0;
  std::string signal_after;
  std::function<void(int)> before_signal;
  bool hangs_up = false;  // Whether its outputs are closed before those two.
};

struct Outcome {
  int status = 0;  // Minus the signal's number, if one killed the program.
  std::string out;
  std::string err;
  int64_t peak_resident_bytes = 0;
};

// Runs a program, given by its path from the test's folder, to its end. Its
// standard output must fit in a pipe.
Outcome RunProgram(const std::string& program,
                   std::vector<std::string> arguments,
                   const Launch& launch = {});

}  // namespace shardwright::testing

#endif  // SHARDWRIGHT_TESTS_APP_CLI_SUBPROCESS_H_
