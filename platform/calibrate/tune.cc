#include "shardwright/platform/calibrate/tune.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"
#include "shardwright/kernels/catalog/attention.h"
#include "shardwright/passes/tuning.h"
#include "shardwright/planner/simulator.h"

namespace shardwright {
namespace {

// The kernels that an op's attribute `kernel` can ask for. Each is timed on the
// calls for which the catalogue grants it.
constexpr std::array kKernelsToTry = {catalog::kCudnn, catalog::kFlash};

// A candidate must be this much faster than the plan's choice to replace it,
// so that noise seldom decides.
constexpr double kLeastGain = 1.01;

// It bounds the search, should each new plan bring new shapes.
constexpr int kMaxPlans = 4;

// Calls that must have the same kernel, by their names.
using Contest = std::map<std::string, Probe>;

struct Candidate {
  std::string kernel;
  std::string algorithm;
};

// The name of the call whose contest a probe is in. The gradient of an
// attention goes with that attention, whose attributes it takes.
std::string ContestOf(const Probe& probe) {
  if (probe.op->code != OpCode::kAttentionGrad)
    return CallName(*probe.op, probe.signature);
  Signature forward = probe.signature;
  const auto saved = forward.inputs.begin() + 3;  // out, lse and dout.
  forward.outputs.assign(saved, saved + 2);
  forward.inputs.erase(saved, saved + 3);
  return CallName(*FindOp("attention"), forward);
}

std::map<std::string, Contest> FindContests(const Program& step) {
  std::map<std::string, Contest> contests;
  for (const Instruction& instruction : step.instructions) {
    const Probe probe{instruction.op, SignatureOf(instruction)};
    if (!IsTunable(*probe.op, probe.signature)) continue;
    contests[ContestOf(probe)].emplace(CallName(*probe.op, probe.signature),
                                       probe);
  }
  return contests;
}

// The probe as it would be with `candidate`, whatever an earlier tuning chose.
Probe With(const Candidate& candidate, Probe probe) {
  Attributes attributes;
  for (const auto& [name, value] : probe.signature.attributes.entries()) {
    if (name == "algorithm") continue;
    attributes.Set(name,
                   name == "kernel" ? Attribute(candidate.kernel) : value);
  }
  if (!candidate.algorithm.empty())
    attributes.Set("algorithm", candidate.algorithm);
  probe.signature.attributes = std::move(attributes);
  return probe;
}

// The kernel that the probe has now, and then the others that take it.
std::vector<Candidate> KernelsFor(const Probe& probe, const Target& target) {
  const auto granted = [&](const Probe& asking) {
    return catalog::ChooseKernel(*asking.op, asking.signature, target).name;
  };
  std::vector<Candidate> candidates = {{std::string(granted(probe))}};
  for (const std::string_view kernel : kKernelsToTry) {
    const Candidate other{std::string(kernel)};
    if (kernel != granted(probe) && granted(With(other, probe)) == kernel)
      candidates.push_back(other);
  }
  return candidates;
}

int64_t ArenaBytesFor(const Contest& contest, const Target& target) {
  int64_t bytes = 0;
  for (const auto& [name, probe] : contest) {
    for (const Candidate& candidate : KernelsFor(probe, target)) {
      bytes = std::max(bytes,
                       Stopwatch::ArenaBytes(With(candidate, probe), target));
    }
  }
  return bytes;
}

// Further digits would be noise.
double RateOf(const Probe& probe, double seconds) {
  const auto flops = CostOf(*probe.op, probe.signature).flops;
  const double rate = std::max(1.0, static_cast<double>(flops) / seconds);
  return std::strtod(absl::StrFormat("%.2e", rate).c_str(), nullptr);
}

// Puts the fastest candidate for all of the contest's calls in the profile.
absl::Status Decide(const Contest& contest, const Target& target,
                    Stopwatch& stopwatch, MachineProfile& profile) {
  const Probe& first = contest.begin()->second;
  std::vector<Candidate> candidates;
  for (const Candidate& kernel : KernelsFor(first, target)) {
    SW_ASSIGN_OR_RETURN(const std::vector<std::string> algorithms,
                        stopwatch.Algorithms(With(kernel, first)));
    // The library's own choice is the first algorithm, and needs no name.
    candidates.push_back(kernel);
    for (size_t i = 1; i < algorithms.size(); ++i)
      candidates.push_back({kernel.kernel, algorithms[i]});
  }
  std::vector<Probe> probes;
  for (const Candidate& candidate : candidates) {
    for (const auto& [name, probe] : contest)
      probes.push_back(With(candidate, probe));
  }
  SW_ASSIGN_OR_RETURN(const std::vector<double> seconds,
                      stopwatch.TimeEach(probes));

  std::vector<double> totals(candidates.size());
  for (size_t i = 0; i < seconds.size(); ++i)
    totals[i / contest.size()] += seconds[i];
  totals.front() /= kLeastGain;
  const size_t best = std::ranges::min_element(totals) - totals.begin();
  size_t index = best * contest.size();
  for (const auto& [name, probe] : contest) {
    profile.kernels[name] = {candidates[best].kernel,
                             candidates[best].algorithm,
                             RateOf(probe, seconds[index++])};
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<MachineProfile> TuneKernels(const Machine& machine,
                                           MachineProfile profile,
                                           const StepOfProfile& plan,
                                           const Stopwatch::Clock& clock) {
  if (!profile.card.empty() && profile.card != machine.card) {
    return Invalid("the kernels of ", profile.name, " were timed on the ",
                   profile.card, ", and this GPU is the ", machine.card,
                   "; set machine=auto to start a new profile");
  }
  Target target = machine.target;
  target.ranks = 1;
  profile.card = machine.card;
  profile.architecture = target.architecture;

  std::set<std::string> decided;
  for (int round = 0; round < kMaxPlans; ++round) {
    SW_ASSIGN_OR_RETURN(const Program step, plan(profile));
    std::map<std::string, Contest> contests = FindContests(step);
    std::erase_if(contests, [&](const auto& contest) {
      return decided.contains(contest.first);
    });
    if (contests.empty()) break;
    int64_t arena_bytes = 0;
    for (const auto& [name, contest] : contests)
      arena_bytes = std::max(arena_bytes, ArenaBytesFor(contest, target));
    SW_ASSIGN_OR_RETURN(const auto stopwatch,
                        Stopwatch::Open(*FindPlatform(target.device), target,
                                        arena_bytes, clock));
    for (const auto& [name, contest] : contests) {
      SW_RETURN_IF_ERROR(WithContext(
          Decide(contest, target, *stopwatch, profile), "timing " + name));
      decided.insert(name);
    }
  }
  return profile;
}

}  // namespace shardwright
