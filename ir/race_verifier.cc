#include "shardwright/ir/race_verifier.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/op.h"

namespace shardwright {
namespace {

// From the second replay on, each replay meets the same situation.
constexpr int64_t kMaxReplays = 3;
constexpr int kNone = -1;

std::string Label(const Program& program, int index) {
  const Instruction& instruction = program.instructions[index];
  return absl::StrCat("#", index, " (",
                      Describe(instruction.op->name, instruction.metadata),
                      ")");
}

std::vector<Range> RangesOf(const Instruction& instruction) {
  std::vector<Range> ranges = {instruction.workspace};
  for (const Slot& slot : instruction.outputs) ranges.push_back(slot.range());
  for (const Slot& slot : instruction.inputs) ranges.push_back(slot.range());
  return ranges;
}

bool MayShare(const Instruction& instruction, int output, int input) {
  const Slot& to = instruction.outputs[output];
  const Slot& from = instruction.inputs[input];
  if (to.offset != from.offset || to.tier != from.tier) return false;
  switch (instruction.aliasing()) {
    case Aliasing::kOverwrites:
      return output == input;
    case Aliasing::kMayReuse:
      return output == 0 && input < instruction.op->reusable_inputs &&
             to.type.bytes() == from.type.bytes();
    case Aliasing::kMayExtend:
      return output == 0 && input == 0;
    default:
      return false;
  }
}

// A stream reaches only its own tier, except to copy.
absl::Status CheckTiers(const Instruction& instruction) {
  const StreamId stream = instruction.metadata.stream;
  if (instruction.op->kind == OpKind::kMove) {
    const Slot& from = instruction.inputs.back();
    const Slot& to = instruction.outputs.front();
    const Route route = Route::Of(instruction.attributes);
    if (route.from != from.tier || route.to != to.tier) {
      return Internal("copies from the ", Name(from.tier), " to the ",
                      Name(to.tier), ", against its attributes");
    }
    if (stream != route.stream() &&
        (IsOnHost(stream) || IsOnHost(route.stream()))) {
      return Internal("cannot run on the ", Name(stream), " stream");
    }
    if (to.tier == Tier::kDisk && to.offset % kDiskAlignment != 0) {
      return Internal("begins inside a block of the disk");
    }
    return absl::OkStatus();
  }
  const Tier own = IsOnHost(stream) ? Tier::kHost : Tier::kDevice;
  for (const Range& range : RangesOf(instruction)) {
    if (range.bytes > 0 && range.tier != own) {
      return Internal("cannot reach the ", Name(range.tier), " from the ",
                      Name(stream), " stream");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckAlone(const Program& program,
                        const Instruction& instruction) {
  SW_RETURN_IF_ERROR(CheckTiers(instruction));
  const std::vector<Range> ranges = RangesOf(instruction);
  const int written = 1 + static_cast<int>(instruction.outputs.size());
  for (int i = 0; i < std::ssize(ranges); ++i) {
    if (ranges[i].offset < 0 ||
        ranges[i].end() > program.arena_bytes[ranges[i].tier]) {
      return Internal("reaches outside the arena");
    }
    for (int j = 0; j < std::min(i, written); ++j) {
      const bool overlap = ranges[i].tier == ranges[j].tier &&
                           std::max(ranges[i].offset, ranges[j].offset) <
                               std::min(ranges[i].end(), ranges[j].end());
      const bool allowed =
          j > 0 && i >= written && MayShare(instruction, j - 1, i - written);
      if (overlap && !allowed) {
        return Internal("writes over a range of its own");
      }
    }
  }
  if (instruction.aliasing() == Aliasing::kOverwrites) {
    for (int i = 0; i < written - 1; ++i) {
      if (!MayShare(instruction, i, i)) return Internal("is not in place");
    }
  }
  for (const int wait : instruction.waits) {
    if (wait < 0 || wait >= std::ssize(program.instructions)) {
      return Internal("waits for an instruction that does not exist");
    }
  }
  return absl::OkStatus();
}

using Cut = std::pair<Tier, int64_t>;

// Follows one step, launch by launch. The arenas are cut at every range's ends,
// so that a piece is wholly inside a range or wholly outside.
class Replay {
 public:
  Replay(const Program& program, const std::vector<Cut>& cuts)
      : program_(program),
        cuts_(cuts),
        pieces_(cuts.size()),
        latest_launch_(program.instructions.size(), kNone) {}

  absl::Status Launch(int index) {
    const Instruction& instruction = program_.instructions[index];
    Begin(index, instruction);
    for (const Slot& slot : instruction.inputs) SW_RETURN_IF_ERROR(Read(slot));
    for (const Slot& slot : instruction.outputs) {
      SW_RETURN_IF_ERROR(Write(slot.range(), slot.contents));
    }
    return Write(instruction.workspace, kNone);
  }

 private:
  // For each stream, a launch on it.
  struct PerStream {
    PerStream() { launch.fill(kNone); }
    std::array<int, kStreamCount> launch{};
  };
  struct Launched {
    int index;
    int stream;
    PerStream follows;  // The latest launches known to end before it does.
  };
  struct Piece {
    int writer = kNone;
    int contents = kNone;
    PerStream readers;
  };

  void Begin(int index, const Instruction& instruction) {
    Launched now{index, static_cast<int>(instruction.metadata.stream), {}};
    std::vector<int> before = {tails_.launch[now.stream]};
    for (const int wait : instruction.waits) {
      before.push_back(latest_launch_[wait]);
    }
    for (const int launch : before) {
      for (int s = 0; launch != kNone && s < kStreamCount; ++s) {
        now.follows.launch[s] = std::max(now.follows.launch[s],
                                         launches_[launch].follows.launch[s]);
      }
    }
    const int id = static_cast<int>(launches_.size());
    now.follows.launch[now.stream] = id;
    tails_.launch[now.stream] = id;
    latest_launch_[index] = id;
    launches_.push_back(now);
  }

  bool Follows(int launch) const {
    return launch == kNone ||
           launches_.back().follows.launch[launches_[launch].stream] >= launch;
  }

  absl::Status Race(std::string_view access, Range range,
                    std::string_view other_access, int other) const {
    return Internal(access, " bytes ", range.offset, " to ", range.end(),
                    " without waiting for ",
                    Label(program_, launches_[other].index), ", which ",
                    other_access, " some of them");
  }

  std::span<Piece> PiecesOf(Range range) {
    const auto at = [&](int64_t offset) {
      return pieces_.begin() +
             (std::ranges::lower_bound(cuts_, Cut(range.tier, offset)) -
              cuts_.begin());
    };
    return {at(range.offset), at(range.end())};
  }

  absl::Status Read(const Slot& slot) {
    const bool is_state = slot.range().end() <= program_.state_bytes[slot.tier];
    const int stream = launches_.back().stream;
    for (Piece& piece : PiecesOf(slot.range())) {
      if (piece.writer == kNone) {
        if (!is_state) {
          return Internal("reads bytes at ", slot.offset,
                          " that nothing has written");
        }
      } else if (piece.contents != slot.contents) {
        return Internal("reads bytes at ", slot.offset, " that ",
                        Label(program_, launches_[piece.writer].index),
                        " has overwritten");
      } else if (!Follows(piece.writer)) {
        return Race("reads", slot.range(), "writes", piece.writer);
      }
      piece.readers.launch[stream] = tails_.launch[stream];
    }
    return absl::OkStatus();
  }

  absl::Status Write(Range range, int contents) {
    for (Piece& piece : PiecesOf(range)) {
      if (!Follows(piece.writer)) {
        return Race("writes", range, "writes", piece.writer);
      }
      for (const int reader : piece.readers.launch) {
        if (!Follows(reader)) return Race("writes", range, "reads", reader);
      }
      piece = {static_cast<int>(launches_.size()) - 1, contents, {}};
    }
    return absl::OkStatus();
  }

  const Program& program_;
  const std::vector<Cut>& cuts_;
  std::vector<Piece> pieces_;  // Piece i begins at cuts_[i].
  std::vector<Launched> launches_;
  std::vector<int> latest_launch_;  // By instruction.
  PerStream tails_;
};

}  // namespace

absl::Status VerifyProgram(const Program& program) {
  std::vector<Cut> cuts;
  for (int index = 0; index < std::ssize(program.instructions); ++index) {
    const Instruction& instruction = program.instructions[index];
    if (const absl::Status status = CheckAlone(program, instruction);
        !status.ok()) {
      return WithContext(status, Label(program, index));
    }
    for (const Range& range : RangesOf(instruction)) {
      cuts.emplace_back(range.tier, range.offset);
      cuts.emplace_back(range.tier, range.end());
    }
  }
  std::ranges::sort(cuts);
  cuts.erase(std::ranges::unique(cuts).begin(), cuts.end());

  absl::Status status;
  const int64_t most = program.has_loop() ? kMaxReplays : 0;
  for (int64_t replays = 0; replays <= most && status.ok(); ++replays) {
    const int64_t micro_steps = program.min_micro_steps() + replays;
    Replay replay(program, cuts);
    program.Walk(micro_steps, [&](int index, int64_t /*micro_step*/) {
      status = replay.Launch(index);
      if (status.ok()) return true;
      status = WithContext(
          status, absl::StrCat("in a step of ", micro_steps, " micro-batches, ",
                               Label(program, index)));
      return false;
    });
  }
  return status;
}

}  // namespace shardwright
