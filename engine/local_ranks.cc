#include "shardwright/engine/local_ranks.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <set>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/comm/launched_job.h"
#include "shardwright/comm/throttled.h"
#include "shardwright/engine/overflow.h"
#include "shardwright/ir/collectives.h"
#include "shardwright/runtime/disk.h"

namespace shardwright {
namespace {

GroupStreams GroupsOf(const TrainingPlan& plan) {
  std::set<std::pair<RankGroup, StreamId>> uses;
  for (const auto& [kind, compiled] : plan.programs) {
    for (const Instruction& instruction : compiled.program.instructions) {
      if (instruction.op->kind != OpKind::kCollective) continue;
      uses.emplace(GroupOf(instruction.attributes),
                   instruction.metadata.stream);
    }
  }
  GroupStreams groups;
  for (const auto& [group, stream] : uses) ++groups[group];
  return groups;
}

}  // namespace

LocalRanks::~LocalRanks() {
  Unload();
  // A communicator may hold events of the other ranks' devices.
  for (Backend& backend : backends_) backend.communicator.reset();
}

absl::Status LocalRanks::Open() {
  return setup_.job().Agree("opening its device", OpenBackends());
}

absl::Status LocalRanks::OpenBackends() {
  const Target& target = setup_.machine.target;
  const Platform& platform = *FindPlatform(target.device);
  if (setup_.placement) {
    SW_ASSIGN_OR_RETURN(Backend backend,
                        platform.OpenOne(target, *setup_.placement));
    backends_.push_back(std::move(backend));
  } else {
    SW_ASSIGN_OR_RETURN(backends_,
                        platform.Open(target, Seconds(setup_.options.timeout)));
  }
  if (const EngineOptions::Throttle& throttle = setup_.options.throttle;
      throttle.link || throttle.network) {
    const LinkLimits limits{throttle.link, throttle.network,
                            setup_.CostsOn(target).ranks_per_node()};
    for (Backend& backend : backends_) {
      SW_ASSIGN_OR_RETURN(
          backend.communicator,
          Throttle(std::move(backend.communicator), *backend.device, limits));
    }
  }
  return absl::OkStatus();
}

absl::Status LocalRanks::Load(const TrainingPlan& plan) {
  const EngineOptions& options = setup_.options;
  const Arenas::Options arenas{.bytes = plan.arena_bytes,
                               .disk_folder = options.memory.disk.path,
                               .host_rate = options.throttle.host,
                               .disk_rate = options.throttle.disk};
  if (arenas.bytes.disk > 0) {
    const int sharers =
        setup_.placement ? setup_.placement->local_ranks : plan.target.ranks;
    // No process reserves its share of the disk until all have checked the free
    // space.
    SW_RETURN_IF_ERROR(setup_.job().Agree(
        "checking its disk",
        CheckDiskSpace(arenas.disk_folder, arenas.bytes.disk, sharers)));
  }
  const GroupStreams groups = GroupsOf(plan);
  for (const Backend& backend : backends_) {
    SW_RETURN_IF_ERROR(
        backend.communicator->Arrange(plan.target.degrees, groups));
  }
  resources_.resize(backends_.size());
  for (const auto& [kind, compiled] : plan.programs)
    executors_[kind].resize(backends_.size());
  const Executor::Options binding{plan.summary.micro_steps,
                                  options.compile.serial,
                                  options.compile.cuda_graphs};
  const auto load = [&](int i) -> absl::Status {
    SW_ASSIGN_OR_RETURN(resources_[i],
                        RankResources::Create(backends_[i], arenas));
    for (const auto& [kind, compiled] : plan.programs) {
      SW_ASSIGN_OR_RETURN(
          executors_.at(kind)[i],
          Executor::Bind(compiled.program, resources_[i], binding));
    }
    return absl::OkStatus();
  };
  return setup_.job().Agree("allocating memory", OnEach(load));
}

absl::Status LocalRanks::Write(
    const std::function<absl::Status(const RankResources&)>& write) const {
  return setup_.job().Agree(
      "loading weights", OnEach([&](int i) { return write(resources_[i]); }));
}

void LocalRanks::Unload() {
  executors_.clear();
  resources_.clear();
}

void LocalRanks::PutScalar(std::string_view name, double value) {
  const auto narrow = static_cast<float>(value);
  for (const std::unique_ptr<Executor>& executor :
       executors(ProgramKind::kTrain)) {
    if (const std::span<std::byte> to = executor->Input(name); !to.empty()) {
      std::memcpy(to.data(), &narrow, sizeof(narrow));
    }
  }
}

absl::Status LocalRanks::Run(ProgramKind kind, const BatchSpec& spec,
                             const Batch& batch,
                             const BatchAssignment& assignment,
                             std::span<const Executor::Inspector> inspectors,
                             std::span<Recorder> recorders) {
  const absl::Status status = OnEach([&](int i) {
    Executor& executor = *executors(kind)[i];
    Feed(spec, batch, assignment, backends_[i].communicator->rank(), executor);
    return executor.Run(assignment.micro_steps,
                        inspectors.empty() ? nullptr : inspectors[i],
                        recorders.empty() ? nullptr : &recorders[i]);
  });
  // The other processes are inside the step, and will come to no exchange.
  if (setup_.placement) setup_.placement->job->Fail(status).IgnoreError();
  return status;
}

absl::StatusOr<std::vector<Timeline::Span>> LocalRanks::Time(
    const Program& program, const BatchSpec& spec, const Batch& batch,
    const BatchAssignment& assignment) {
  const Platform& platform = *FindPlatform(setup_.machine.target.device);
  std::vector<Recorder> recorders;
  while (recorders.size() < backends_.size())
    recorders.emplace_back(platform.MakeClock());
  const StreamClock::Time start = StreamClock::Time::clock::now();
  SW_RETURN_IF_ERROR(
      Run(ProgramKind::kTrain, spec, batch, assignment, {}, recorders));

  std::vector<Timeline::Span> spans;
  for (size_t i = 0; i < recorders.size(); ++i) {
    SW_ASSIGN_OR_RETURN(const std::vector times, recorders[i].Read());
    auto time = times.begin();
    const auto next = [&] { return Seconds(*time++ - start).count(); };
    program.Walk(assignment.micro_steps, [&](int index, int64_t micro_step) {
      spans.push_back({index, backends_[i].communicator->rank(), micro_step,
                       next(), next()});
      return true;
    });
  }
  return spans;
}

absl::StatusOr<std::vector<float>> LocalRanks::Collect(
    ProgramKind kind, std::string_view name,
    const BatchAssignment& assignment) const {
  const size_t part = executors(kind).front()->Output(name).size();
  std::string mine;
  for (size_t i = 0; i < backends_.size(); ++i) {
    // The other ranks of its micro-batch have the same outputs.
    if (backends_[i].communicator->rank() % assignment.mesh.ranks_per_batch() !=
        0)
      continue;
    const std::unique_ptr<Executor>& executor = executors(kind)[i];
    for (int64_t micro_step = 0; micro_step < assignment.micro_steps;
         ++micro_step) {
      mine.append(reinterpret_cast<const char*>(
                      executor->Output(name, micro_step).data()),
                  part);
    }
  }
  SW_ASSIGN_OR_RETURN(const std::vector<std::string> processes,
                      setup_.job().Exchange("collecting outputs", mine));
  const std::string by_rank = absl::StrJoin(processes, "");

  std::vector<float> values(by_rank.size() / sizeof(float));
  auto* to = reinterpret_cast<char*>(values.data());
  for (int64_t micro_step = 0; micro_step < assignment.micro_steps;
       ++micro_step) {
    for (int batch = 0; batch < assignment.mesh.batches(); ++batch) {
      to += by_rank.copy(
          to, part, ((batch * assignment.micro_steps) + micro_step) * part);
    }
  }
  values.resize((assignment.end - assignment.begin) *
                (part / sizeof(float) / assignment.micro_batch));
  return values;
}

absl::StatusOr<std::string> LocalRanks::FindOverflow(
    const BatchSpec& spec, const Batch& batch,
    const BatchAssignment& assignment) {
  std::vector<OverflowFinder> finders(resources_.begin(), resources_.end());
  std::vector<Executor::Inspector> inspectors;
  inspectors.reserve(finders.size());
  for (OverflowFinder& finder : finders) {
    inspectors.emplace_back(std::bind_front(&OverflowFinder::Inspect, &finder));
  }
  SW_RETURN_IF_ERROR(
      Run(ProgramKind::kTrain, spec, batch, assignment, inspectors, {}));
  const Overflow& first =
      std::ranges::min_element(finders, {}, [](const OverflowFinder& finder) {
        return finder.found().order;
      })->found();
  // Leading zeros make the earliest overflow sort first.
  constexpr int kDigits = 19;
  SW_ASSIGN_OR_RETURN(
      const std::vector<std::string> all,
      setup_.job().Exchange(
          "finding an overflow",
          absl::StrFormat("%0*d%s", kDigits, first.order, first.description)));
  return std::ranges::min(all).substr(kDigits);
}

std::vector<float> LocalRanks::Get(ProgramKind kind,
                                   std::string_view name) const {
  const std::span<const std::byte> bytes =
      executors(kind).front()->Output(name);
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

const RankResources* LocalRanks::Find(int rank) const {
  const int64_t index = int64_t{rank} - setup_.job().process();
  if (index < 0 || index >= std::ssize(resources_)) return nullptr;
  return &resources_[index];
}

absl::Status LocalRanks::OnEach(
    const std::function<absl::Status(int)>& work) const {
  std::vector<absl::Status> statuses(backends_.size());
  {
    std::vector<std::jthread> threads;
    try {
      for (int i = 1; i < std::ssize(statuses); ++i) {
        threads.emplace_back([&, i] { statuses[i] = work(i); });
      }
    } catch (const std::system_error& error) {
      statuses[0] = absl::ResourceExhaustedError(
          absl::StrCat("the system refused a thread for each rank (",
                       error.what(), "); use fewer ranks"));
      backends_.front().communicator->Abort(statuses[0]);
    }
    if (statuses[0].ok()) statuses[0] = work(0);
  }
  absl::Status first;
  for (const absl::Status& status : statuses) first.Update(status);
  return first;
}

}  // namespace shardwright
