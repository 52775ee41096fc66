#include "shardwright/app/trainer/progress.h"

#include <algorithm>
#include <optional>
#include <sstream>

#include "catch2/catch_test_macros.hpp"

namespace shardwright::trainer {
namespace {

StepRecord Step(int64_t step) {
  return {.result = {.step = step,
                     .loss = 2,
                     .grad_norm = 0.5,
                     .lr = 1.25e-4,
                     .targets = 7},
          .seconds = 0.25,
          .work = {.tokens = 100},
          .total_tokens = 1230000,
          .epoch = 1.5};
}

TEST_CASE("a terminal's line is redrawn, and validation results stay") {
  std::ostringstream out;
  {
    Progress progress(out, 40, 401);
    progress.Update(Step(1), 0.25);
    progress.Update(Step(2), 0.26);
    StepRecord validated = Step(3);
    validated.validation = {3, {{"a.txt", 2.5}, {"b.txt", 4}}};
    progress.Update(validated, 0.27);
    progress.Update(Step(4), 0.28);
  }
  CHECK(out.str() ==
        "\r\x1b[Kstep 1/401  loss 2.0000  1m40s left"
        "\r\x1b[Kstep 3/401  validation loss 3.0000\n"
        "  2.5000  a.txt\n"
        "  4.0000  b.txt\n"
        "\r\x1b[Kstep 4/401  loss 2.0000  28s left\n");
}

TEST_CASE("a narrow terminal loses whole fields, the least useful first") {
  const auto line = [](int columns) {
    std::ostringstream out;
    Progress progress(out, columns, 9);
    progress.Update(Step(1), 0.25);
    return out.str().substr(4);
  };
  CHECK(line(120) ==
        "step 1/9  loss 2.0000  norm 0.5  lr 0.000125  epoch 1.50  "
        "1.23M tokens  400 tokens/s  2s left");
  CHECK(line(80) ==
        "step 1/9  loss 2.0000  lr 0.00013  epoch 1.50  1.23M tok  400 tok/s  "
        "2s left");
  CHECK(line(55) == "step 1/9  loss 2.0000  lr 0.00013  epoch 1.50  2s left");
  CHECK(line(54) == "step 1/9  loss 2.0000  lr 0.00013  2s left");
  CHECK(line(5) == "step");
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
  record.work.flops = 0.42e12 * record.seconds;
  progress.Update(record, 0.25);
  CHECK(out.str().ends_with("  400 tokens/s  MFU 42%  0s left\n"));
}

TEST_CASE("a duration has its two largest units") {
  CHECK(FormatDuration(0.4) == "0s");
  CHECK(FormatDuration(59.6) == "1m00s");
  CHECK(FormatDuration(7650) == "2h07m");
}

}  // namespace
}  // namespace shardwright::trainer
