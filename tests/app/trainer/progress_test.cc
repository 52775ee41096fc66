#include "shardwright/app/trainer/progress.h"

#include <algorithm>
#include <optional>
#include <sstream>

#include "catch2/catch_test_macros.hpp"

namespace shardwright::trainer {
namespace {

StepRecord Step(int64_t step) {
  return {.result = {.step = step, .loss = 2, .grad_norm = 0.5, .targets = 100},
          .seconds = 0.25};
}

TEST_CASE("a terminal's line is redrawn, and kept within its width") {
  std::ostringstream out;
  {
    Progress progress(out, 56, 401);
    progress.Update(Step(1), 0.25);
    progress.Update(Step(2), 0.26);
    StepRecord validated = Step(3);
    validated.validation_loss = 3;
    progress.Update(validated, 0.27);
    progress.Update(Step(4), 0.28);
  }
  CHECK(out.str() ==
        "\r\x1b[Kstep 1/401  loss 2.0000  norm 0.5  400 tokens/s  1m40s "
        "\r\x1b[Kstep 3/401  validation loss 3.0000\n"
        "\r\x1b[Kstep 4/401  loss 2.0000  norm 0.5  400 tokens/s  28s le\n");
}

TEST_CASE("a log gets few lines of a fast run, and all of a slow one") {
  const auto lines = [](double seconds_per_step) {
    std::ostringstream out;
    Progress progress(out, std::nullopt, 1000);
    for (int step = 1; step <= 1000; ++step) {
      progress.Update(Step(step), step * seconds_per_step);
    }
    return std::ranges::count(out.str(), '\n');
  };
  CHECK(lines(0.01) == 21);
  CHECK(lines(60) == 1000);
}

TEST_CASE("with a peak rate, the line has the share that the model gets") {
  std::ostringstream out;
  Progress progress(out, std::nullopt, 1, 0, /*peak_flops=*/1e12);
  StepRecord record = Step(1);
  record.result.flops = 0.42e12 * record.seconds;
  progress.Update(record, 0.25);
  CHECK(out.str() ==
        "step 1/1  loss 2.0000  norm 0.5  400 tokens/s  MFU 42%  0s left\n");
}

TEST_CASE("a duration has its two largest units") {
  CHECK(FormatDuration(0.4) == "0s");
  CHECK(FormatDuration(59.6) == "1m00s");
  CHECK(FormatDuration(7650) == "2h07m");
}

}  // namespace
}  // namespace shardwright::trainer
