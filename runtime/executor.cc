#include "shardwright/runtime/executor.h"

#include <algorithm>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/base/warning.h"
#include "shardwright/ir/collectives.h"
#include "shardwright/ir/op.h"
#include "shardwright/runtime/stretches.h"

namespace shardwright {
namespace {

static_assert(kAllocationAlignment % kBufferAlignment == 0);

absl::Status Blame(const absl::Status& status, const Instruction& instruction) {
  if (status.ok()) return status;
  return WithContext(status,
                     Describe(instruction.op->name, instruction.metadata));
}

}  // namespace

Executor::Executor(const Program& program, const RankResources& rank,
                   Options options)
    : program_(program),
      rank_(rank),
      options_(options),
      staging_(StagingOf(program, options.micro_steps)),
      bound_(program.instructions.size()) {}

absl::StatusOr<std::unique_ptr<Executor>> Executor::Bind(
    const Program& program, const RankResources& rank, Options options) {
  for (const Tier tier : kTiers) {
    const int64_t bytes = rank.arenas->bytes()[tier];
    if (program.arena_bytes[tier] <= bytes) continue;
    return Internal("the program needs a ", Name(tier), " arena of ",
                    program.arena_bytes[tier], " bytes, and has ", bytes);
  }
  Device& device = *rank.backend->device;
  std::unique_ptr<Executor> executor(new Executor(program, rank, options));
  SW_ASSIGN_OR_RETURN(
      executor->host_,
      device.Allocate(std::max<int64_t>(executor->staging_.bytes, 1),
                      MemoryKind::kHost));
  for (size_t i = 0; i < program.instructions.size(); ++i) {
    const Instruction& instruction = program.instructions[i];
    absl::StatusOr<Launch> launch = executor->BindInstruction(instruction);
    SW_RETURN_IF_ERROR(Blame(launch.status(), instruction));
    executor->bound_[i].launch = *std::move(launch);
    executor->bound_[i].name =
        absl::StrCat(instruction.op->name, " ", instruction.metadata.module,
                     " (", Name(instruction.metadata.phase), ")");
    for (const int wait : instruction.waits) {
      if (std::unique_ptr<Event>& end = executor->bound_[wait].end; !end) {
        SW_ASSIGN_OR_RETURN(end, device.CreateEvent());
      }
    }
  }
  return executor;
}

absl::StatusOr<Executor::Launch> Executor::BindInstruction(
    const Instruction& instruction) {
  if (const StreamId stream = instruction.metadata.stream; !rank_.Has(stream)) {
    return Internal("the rank has no ", Name(stream), " stream");
  }
  switch (instruction.op->kind) {
    case OpKind::kKernel:
      return BindKernel(instruction);
    case OpKind::kTransfer:
      return BindTransfer(instruction);
    case OpKind::kMove:
      return BindMove(instruction);
    case OpKind::kCollective:
      return BindCollective(instruction);
    default:
      return Internal("is not an instruction");
  }
}

absl::StatusOr<Executor::Launch> Executor::BindKernel(
    const Instruction& instruction) const {
  const StreamId stream = instruction.metadata.stream;
  KernelCall call{.op = instruction.op->name,
                  .attributes = instruction.attributes,
                  .workspace = rank_.arenas->At(instruction.workspace),
                  .stream = &rank_.stream(stream)};
  for (const Slot& slot : instruction.inputs) {
    call.inputs.push_back({slot.type, At(slot).data()});
  }
  for (const Slot& slot : instruction.outputs) {
    call.outputs.push_back({slot.type, At(slot).data()});
  }
  KernelLibrary& kernels =
      IsOnHost(stream) ? *rank_.backend->host_kernels : *rank_.backend->kernels;
  SW_ASSIGN_OR_RETURN(Kernel kernel, kernels.Bind(call));
  return
      [kernel = std::move(kernel)](int64_t /*micro_step*/) { return kernel(); };
}

absl::StatusOr<Executor::Launch> Executor::BindTransfer(
    const Instruction& instruction) {
  Stream* stream = &rank_.stream(instruction.metadata.stream);
  const auto place = [&](const std::vector<Slot>& slots) {
    return slots.empty() ? std::span<std::byte>() : At(slots[0]);
  };
  const std::span<std::byte> from = place(instruction.inputs);
  const std::span<std::byte> to = place(instruction.outputs);
  const OpCode op = instruction.op->code;

  if (op == OpCode::kInput) {
    const std::byte* host = Input(instruction.attributes.String("name")).data();
    return [=](int64_t micro_step) {
      return stream->Copy(to.data(), host + (micro_step * std::ssize(to)),
                          std::ssize(to));
    };
  }
  if (op == OpCode::kReport || op == OpCode::kOutput) {
    std::byte* host =
        host_.get() +
        staging_.outputs[instruction.attributes.String("name")].offset;
    const int64_t stride = op == OpCode::kOutput ? std::ssize(from) : 0;
    return [=](int64_t micro_step) {
      return stream->Copy(host + (micro_step * stride), from.data(),
                          std::ssize(from));
    };
  }
  if (op == OpCode::kCopy) {
    return [=](int64_t /*micro_step*/) {
      if (to.data() != from.data()) {
        SW_RETURN_IF_ERROR(
            stream->Copy(to.data(), from.data(), std::ssize(from)));
      }
      const std::span<std::byte> padding = to.subspan(from.size());
      if (padding.empty()) return absl::OkStatus();
      return stream->Memset(padding.data(), 0, std::ssize(padding));
    };
  }
  if (op == OpCode::kOwnShard || op == OpCode::kOwnPart) {
    const Communicator& communicator = *rank_.backend->communicator;
    const Mesh mesh = communicator.mesh();
    const RankGroup group = GroupOf(instruction.attributes);
    if (std::ssize(to) * mesh.Size(group) != std::ssize(from)) {
      return Internal("was compiled for ", from.size() / to.size(),
                      " ranks, not ", mesh.Size(group));
    }
    const std::byte* own =
        from.data() +
        (mesh.IndexIn(group, communicator.rank()) * std::ssize(to));
    return [=](int64_t /*micro_step*/) {
      return stream->Copy(to.data(), own, std::ssize(to));
    };
  }
  if (op == OpCode::kAwait) {
    return [](int64_t /*micro_step*/) { return absl::OkStatus(); };
  }
  if (op == OpCode::kPoison) {
    return [=](int64_t /*micro_step*/) {
      return stream->Memset(to.data(), 0xff, std::ssize(to));
    };
  }
  return Internal("the executor does not know this transfer");
}

absl::StatusOr<Executor::Launch> Executor::BindMove(
    const Instruction& instruction) {
  const Range from = instruction.inputs.back().range();
  const Range to = instruction.outputs.front().range();
  Stream* stream = &rank_.stream(instruction.metadata.stream);
  return [=, this](int64_t /*micro_step*/) {
    moved_.Count(from.tier, to.tier, from.bytes);
    return rank_.arenas->Move(to, from, *stream);
  };
}

absl::StatusOr<Executor::Launch> Executor::BindCollective(
    const Instruction& instruction) const {
  const CollectiveKind kind = KindOf(*instruction.op);
  Communicator* communicator = rank_.backend->communicator.get();
  const RankGroup group = GroupOf(instruction.attributes);
  const int ranks = communicator->mesh().Size(group);
  std::vector<Transfer> transfers;
  for (size_t i = 0; i < instruction.inputs.size(); ++i) {
    const Slot& from = instruction.inputs[i];
    const Slot& to = instruction.outputs[i];
    const int64_t shard = std::min(from.type.elements(), to.type.elements());
    const int64_t whole = std::max(from.type.elements(), to.type.elements());
    if (kind == CollectiveKind::kAllToAll) {
      if (whole % ranks != 0) {
        return Internal("cannot split ", whole, " elements over ", ranks,
                        " ranks");
      }
    } else if (kind != CollectiveKind::kAllReduce && shard * ranks != whole) {
      return Internal("was compiled for ", whole / shard, " ranks, not ",
                      ranks);
    }
    transfers.push_back(
        {from.type.dtype, At(from).data(), At(to).data(), whole});
  }
  Stream* stream = &rank_.stream(instruction.metadata.stream);
  return [=](int64_t /*micro_step*/) {
    return communicator->Launch(kind, transfers, *stream, group);
  };
}

std::span<std::byte> Executor::Input(std::string_view name,
                                     int64_t micro_step) {
  const auto found = staging_.inputs.find(name);
  if (found == staging_.inputs.end()) return {};
  const auto [offset, bytes] = found->second;
  return {host_.get() + offset + (micro_step * bytes),
          static_cast<size_t>(bytes)};
}

std::span<const std::byte> Executor::Output(std::string_view name,
                                            int64_t micro_step) const {
  const auto found = staging_.outputs.find(name);
  if (found == staging_.outputs.end()) return {};
  const auto [offset, bytes] = found->second;
  return {host_.get() + offset + (micro_step * bytes),
          static_cast<size_t>(bytes)};
}

absl::Status Executor::CaptureStretches() {
  Stream& stream = rank_.stream(StreamId::kCompute);
  for (const auto [first, last] : FindStretches(program_)) {
    SW_ASSIGN_OR_RETURN(bound_[first].replay, stream.Capture([&] {
      for (int i = first; i <= last; ++i) {
        SW_RETURN_IF_ERROR(
            Blame(bound_[i].launch(0), program_.instructions[i]));
      }
      return absl::OkStatus();
    }));
    if (!bound_[first].replay) break;
    for (int i = first; i <= last; ++i) bound_[i].captured = true;
  }
  return absl::OkStatus();
}

absl::Status Executor::Issue(int index, int64_t micro_step,
                             const Inspector& inspector, Recorder* recorder) {
  const Instruction& instruction = program_.instructions[index];
  const StreamId id = instruction.metadata.stream;
  Stream& stream = rank_.stream(id);
  // An event that this step has not recorded yet holds nothing up: the step
  // before has drained.
  for (const int wait : instruction.waits) {
    SW_RETURN_IF_ERROR(stream.Wait(*bound_[wait].end));
  }
  const Bound& bound = bound_[index];
  const bool replays = bound.captured && !inspector && recorder == nullptr;
  if (recorder != nullptr) {
    SW_RETURN_IF_ERROR(recorder->Stamp(id, stream));
  }
  if (!replays || bound.replay) {
    stream.BeginRange(replays ? "graph" : bound.name.c_str());
    const absl::Status status =
        replays ? bound.replay() : bound.launch(micro_step);
    stream.EndRange();
    SW_RETURN_IF_ERROR(status);
  }
  if (recorder != nullptr) {
    SW_RETURN_IF_ERROR(recorder->Stamp(id, stream));
  }
  if (bound.end) SW_RETURN_IF_ERROR(stream.Record(*bound.end));
  if (!options_.serial && !inspector) return absl::OkStatus();
  SW_RETURN_IF_ERROR(rank_.Synchronize(id));
  return inspector ? inspector(instruction) : absl::OkStatus();
}

absl::Status Executor::Run(int64_t micro_steps, const Inspector& inspector,
                           Recorder* recorder) {
  const int64_t least = program_.min_micro_steps();
  const int64_t most =
      std::min(options_.micro_steps, program_.has_loop() ? micro_steps : least);
  moved_ = {};
  absl::Status status;
  if (micro_steps < least || micro_steps > most) {
    status = Internal("the program cannot run ", micro_steps, " micro-steps");
  } else {
    program_.Walk(micro_steps, [&](int index, int64_t micro_step) {
      status = Blame(Issue(index, micro_step, inspector, recorder),
                     program_.instructions[index]);
      return status.ok();
    });
  }
  // The streams drain after a failure too, as their work refers to this object.
  Communicator& communicator = *rank_.backend->communicator;
  const auto blamed = [&] {
    return WithContext(status, absl::StrCat("rank ", communicator.rank()));
  };
  for (int stream = 0; stream < kStreamCount; ++stream) {
    if (!status.ok()) communicator.Abort(blamed());
    status.Update(rank_.Synchronize(static_cast<StreamId>(stream)));
  }
  status.Update(rank_.arenas->CheckIntact());
  // By now the libraries have loaded their code, and nothing waits for this
  // rank.
  if (status.ok() && !options_.serial &&
      std::exchange(options_.capture, false)) {
    if (const absl::Status captured = CaptureStretches(); !captured.ok()) {
      WarnOnce(absl::StrCat("launching kernels one by one, as they cannot be ",
                            "captured in a CUDA graph: ", captured.message()));
    }
  }
  if (status.ok()) return status;
  communicator.Abort(blamed());
  return blamed();
}

}  // namespace shardwright
