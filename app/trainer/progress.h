#ifndef SHARDWRIGHT_APP_TRAINER_PROGRESS_H_
#define SHARDWRIGHT_APP_TRAINER_PROGRESS_H_

#include <cstdint>
#include <optional>
#include <ostream>
#include <string>

#include "shardwright/app/trainer/step_record.h"

namespace shardwright::trainer {

// Returns text such as "42s", "3m05s" or "2h07m".
std::string FormatDuration(double seconds);

// The width of standard error, if it is a terminal that can redraw a line.
std::optional<int> TerminalColumns();

// Shows how a run is going: on a terminal as one line that is redrawn, and
// elsewhere as a line now and then. Validation results and skipped steps get
// lines that stay. On a narrow terminal the line is written more briefly, and
// then loses its least useful fields.
class Progress {
 public:
  // `resumed` steps were taken before. With `peak_flops`, the line has the
  // share of that rate which goes into the model.
  Progress(std::ostream& out, std::optional<int> columns, int64_t steps,
           int64_t resumed = 0, std::optional<double> peak_flops = {})
      : out_(out),
        columns_(columns),
        steps_(steps),
        resumed_(resumed),
        peak_flops_(peak_flops) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { EndLine(); }

  // Ends the redrawn line, so that what follows starts on its own.
  void EndLine();

  // `elapsed` is the seconds since this process began its first step.
  void Update(const StepRecord& record, double elapsed);
  // Shows the validation after `step`, or before step 1 if that is 0.
  void ShowValidation(int64_t step, const ValidationLoss& validation);

 private:
  bool IsDue(int64_t step, double elapsed) const;
  std::string Describe(const StepRecord& record, double elapsed) const;
  void Print(const std::string& line);
  void Redraw(const std::string& line);

  std::ostream& out_;
  std::optional<int> columns_;
  int64_t steps_;
  int64_t resumed_;
  std::optional<double> peak_flops_;
  double shown_at_ = 0;
  bool line_is_open_ = false;
  // Decaying sums, whose ratio follows the recent speed.
  double tokens_ = 0;
  double flops_ = 0;
  double seconds_ = 0;
};

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_PROGRESS_H_
