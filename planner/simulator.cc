#include "shardwright/planner/simulator.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

namespace shardwright {
namespace {

// Enough replays for a backlog on the link to build up or drain.
constexpr int64_t kSimulatedMicroSteps = 8;

using Total = double Simulation::*;

constexpr std::array<Total, 6> kBusyTimes = {
    &Simulation::compute_seconds, &Simulation::link_seconds,
    &Simulation::upload_seconds,  &Simulation::download_seconds,
    &Simulation::read_seconds,    &Simulation::write_seconds};

Total TotalOf(Route route) {
  switch (route.stream()) {
    case StreamId::kUpload:
      return &Simulation::upload_seconds;
    case StreamId::kDownload:
      return &Simulation::download_seconds;
    case StreamId::kRead:
      return &Simulation::read_seconds;
    default:
      return &Simulation::write_seconds;
  }
}

struct Duration {
  double own = 0;
  Total total = nullptr;    // What it counts towards, if anything.
  double interference = 0;  // Charged to the compute stream.
  // Whether it holds the links inside the nodes, and those between them.
  std::array<bool, 2> links{};
  // Whether it shares those with earlier collectives, and does not queue.
  bool shares = false;
};

// When each level of link is next free.
class LinkClocks {
 public:
  // Returns the end of a collective that is ready at `ready`.
  double Book(const Duration& duration, double ready) {
    double backlog = 0;
    for (size_t i = 0; i < free_.size(); ++i) {
      if (duration.links[i]) backlog = std::max(backlog, free_[i] - ready);
    }
    // On a shared link it runs at half the rate until either has ended.
    const double end =
        ready + duration.own +
        (duration.shares ? std::min(backlog, duration.own) : backlog);
    for (size_t i = 0; i < free_.size(); ++i) {
      if (!duration.links[i]) continue;
      busy_[i] += duration.own;
      free_[i] =
          duration.shares ? std::max(free_[i], ready) + duration.own : end;
    }
    return end;
  }

  double busier_seconds() const { return std::ranges::max(busy_); }

 private:
  std::array<double, 2> free_{};
  std::array<double, 2> busy_{};
};

Duration DurationOf(const Instruction& instruction, const CostModel& costs) {
  const Signature signature = SignatureOf(instruction);
  const StreamId stream = instruction.metadata.stream;
  const OpDef& op = *instruction.op;
  Duration duration{.own = costs.Seconds(op, signature, stream),
                    .interference = costs.Interference(op, signature, stream)};
  if (op.kind == OpKind::kCollective) {
    const CollectiveTime time = costs.TimeOf(op, signature);
    duration.links = {time.inside > 0, time.between > 0};
    duration.shares = stream == StreamId::kCompute && costs.shares_links();
  } else if (op.kind == OpKind::kMove) {
    duration.total = TotalOf(Route::Of(signature.attributes));
  } else if (stream == StreamId::kCompute) {
    duration.total = &Simulation::compute_seconds;
  }
  return duration;
}

std::vector<Duration> DurationsOf(const Program& program,
                                  const CostModel& costs) {
  std::vector<Duration> durations;
  durations.reserve(program.instructions.size());
  for (const Instruction& instruction : program.instructions) {
    durations.push_back(DurationOf(instruction, costs));
  }
  return durations;
}

Simulation Replay(const Program& program,
                  const std::vector<Duration>& durations, int64_t micro_steps,
                  std::vector<SimulatedLaunch>* launches = nullptr) {
  Simulation result;
  std::vector<double> ends(program.instructions.size());
  std::array<double, kStreamCount> streams{};
  LinkClocks links;
  double owed = 0;  // Interference that the compute stream has yet to suffer.
  program.Walk(micro_steps, [&](int index, int64_t micro_step) {
    const Instruction& instruction = program.instructions[index];
    double& time = streams[static_cast<int>(instruction.metadata.stream)];
    const double seconds = durations[index].own;
    if (const Total total = durations[index].total) result.*total += seconds;
    owed += durations[index].interference;
    if (instruction.metadata.stream == StreamId::kCompute) {
      // It comes before the wait: the transfer that causes it is under way
      // then.
      result.compute_seconds += owed;
      time += std::exchange(owed, 0);
    }
    const double ready = time;
    for (const int wait : instruction.waits) time = std::max(time, ends[wait]);
    if (instruction.op->kind == OpKind::kCollective) {
      time = links.Book(durations[index], time);
    } else {
      time += seconds;
    }
    ends[index] = time;
    if (launches != nullptr) {
      const double begin = time - seconds;
      launches->push_back(
          {index, micro_step, begin, time, std::max(0.0, begin - ready)});
    }
    return true;
  });
  result.step_seconds = std::ranges::max(streams);
  result.link_seconds = links.busier_seconds();
  return result;
}

}  // namespace

Signature SignatureOf(const Instruction& instruction) {
  Signature signature{.attributes = instruction.attributes};
  for (const Slot& slot : instruction.inputs)
    signature.inputs.push_back(slot.type);
  for (const Slot& slot : instruction.outputs)
    signature.outputs.push_back(slot.type);
  return signature;
}

std::vector<SimulatedLaunch> SimulateLaunches(const Program& program,
                                              const CostModel& costs,
                                              int64_t micro_steps) {
  std::vector<SimulatedLaunch> launches;
  Replay(program, DurationsOf(program, costs), micro_steps, &launches);
  return launches;
}

Simulation Simulate(const Program& program, const CostModel& costs,
                    int64_t micro_steps) {
  const std::vector<Duration> durations = DurationsOf(program, costs);
  if (micro_steps <= kSimulatedMicroSteps) {
    return Replay(program, durations, micro_steps);
  }
  const Simulation before =
      Replay(program, durations, kSimulatedMicroSteps - 1);
  Simulation result = Replay(program, durations, kSimulatedMicroSteps);
  const auto more = static_cast<double>(micro_steps - kSimulatedMicroSteps);
  result.step_seconds += more * (result.step_seconds - before.step_seconds);
  for (const Total busy : kBusyTimes) {
    result.*busy += more * (result.*busy - before.*busy);
  }
  // A backlog can hide the pace of a stream for a while, but not for ever.
  for (const Total busy : kBusyTimes)
    result.step_seconds = std::max(result.step_seconds, result.*busy);
  return result;
}

}  // namespace shardwright
