#ifndef SHARDWRIGHT_TESTS_APP_CLI_USER_H_
#define SHARDWRIGHT_TESTS_APP_CLI_USER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "nlohmann/json_fwd.hpp"
#include "shardwright/tests/app/cli/subprocess.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {

using Strings = std::vector<std::string>;

Strings operator+(Strings first, const Strings& second);

// Checks the exit status, and that standard error has all of `parts`.
void CheckEnded(const Outcome& outcome, int status, const Strings& parts = {});

// Someone who runs the real `shardwright` in a folder with text.txt and
// run.yaml: 4 steps of a tiny Llama, written to out/.
class User {
 protected:
  User();

  Outcome Shardwright(const Strings& arguments, Launch launch = {}) const;
  Outcome Train(const Strings& overrides = {}, const Launch& launch = {}) const;

  // What a command prints with --json. It must succeed.
  nlohmann::json Result(Strings arguments) const;

  // The lines of metrics.jsonl, without their times.
  nlohmann::json Metrics(const std::string& dir = "out") const;
  // One field of every line of metrics.jsonl, "absent" where a line lacks it.
  nlohmann::json Metric(const char* name, const std::string& dir = "out") const;

  // An llm.c file of 16-bit tokens.
  static std::string TokenFile(const std::vector<uint16_t>& tokens);
  // Overwrites the last fp32 weight in a safetensors file.
  void SetLastWeight(std::string_view file, float value) const;

  Scratch folder_;
};

}  // namespace shardwright::testing

#endif  // SHARDWRIGHT_TESTS_APP_CLI_USER_H_
