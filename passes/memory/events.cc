#include "shardwright/passes/memory/events.h"

#include <algorithm>
#include <array>
#include <functional>
#include <iterator>
#include <map>
#include <utility>
#include <vector>

namespace shardwright {
namespace {

// For each stream, the time of a launch on it. Time counts launches from 1.
using Clock = std::array<int, kStreamCount>;

void Merge(Clock& clock, const Clock& other) {
  std::ranges::transform(clock, other, clock.begin(), std::ranges::max);
}

// The latest accesses to each byte of an arena.
class History {
 public:
  // Both record an access, and raise `needed` to those that it must follow.
  void Read(Range range, int stream, int time, Clock& needed) {
    for (auto [it, end] = SpansOf(range); it != end; ++it) {
      Merge(needed, it->second.write);
      it->second.access[stream] = time;
    }
  }

  void Write(Range range, int stream, int time, Clock& needed) {
    const auto [begin, end] = SpansOf(range);
    if (begin == end) return;
    for (auto it = begin; it != end; ++it) Merge(needed, it->second.access);
    spans_.erase(std::next(begin), end);
    begin->second = {};
    begin->second.write[stream] = begin->second.access[stream] = time;
  }

 private:
  struct Span {
    Clock write{};
    Clock access{};  // Reads and the write.
  };
  using Iterator = std::map<int64_t, Span>::iterator;

  // The spans that make up a range, after those at its ends have been split.
  std::pair<Iterator, Iterator> SpansOf(Range range) {
    if (range.bytes == 0) return {spans_.end(), spans_.end()};
    const auto begin = SplitAt(range.offset, spans_.lower_bound(range.offset));
    auto end = std::next(begin);
    while (end != spans_.end() && end->first < range.end()) ++end;
    return {begin, SplitAt(range.end(), end)};
  }

  // `next` is the first span that begins at `offset` or later.
  Iterator SplitAt(int64_t offset, Iterator next) {
    if (next != spans_.end() && next->first == offset) return next;
    return spans_.emplace_hint(next, offset, std::prev(next)->second);
  }

  // Each span reaches to the next.
  std::map<int64_t, Span> spans_ = {{0, {}}};
};

// Adds the waits that a step of this many micro-batches lacks.
void CoverStep(Program& program, int64_t micro_steps) {
  struct Launch {
    int index = 0;
    Clock done{};  // What has certainly ended once this launch has ended.
  };
  std::vector<Launch> launches(1);  // By time.
  std::vector<int> latest(program.instructions.size());
  std::array<Clock, kStreamCount> streams{};
  PerTier<History> history;

  program.Walk(micro_steps, [&](int index, int64_t /*micro_step*/) {
    Instruction& instruction = program.instructions[index];
    const int stream = static_cast<int>(instruction.metadata.stream);
    const int time = static_cast<int>(launches.size());
    Clock needed{};
    for (const Slot& slot : instruction.inputs) {
      history[slot.tier].Read(slot.range(), stream, time, needed);
    }
    for (const Slot& slot : instruction.outputs) {
      history[slot.tier].Write(slot.range(), stream, time, needed);
    }
    history[instruction.workspace.tier].Write(instruction.workspace, stream,
                                              time, needed);

    Clock& done = streams[stream];
    done[stream] = time;
    for (const int wait : instruction.waits) {
      Merge(done, launches[latest[wait]].done);
    }
    // The latest wait comes first, since it may imply the others.
    std::ranges::sort(needed, std::greater());
    for (const int earlier : needed) {
      if (earlier == 0 || earlier == time) continue;
      const Launch& launch = launches[earlier];
      const StreamId other = program.instructions[launch.index].metadata.stream;
      if (done[static_cast<int>(other)] >= earlier) continue;
      instruction.waits.push_back(launch.index);
      Merge(done, launch.done);
    }
    launches.push_back({index, done});
    latest[index] = time;
    return true;
  });
}

}  // namespace

void DeriveEvents(Program& program) {
  // Every replay touches the same bytes, so a launch need look back no further
  // than the replay before. Two replays therefore show every case.
  const int64_t most = program.has_loop() ? 2 : 0;
  for (int64_t replays = 0; replays <= most; ++replays) {
    CoverStep(program, program.min_micro_steps() + replays);
  }
}

}  // namespace shardwright
