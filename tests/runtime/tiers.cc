#include "shardwright/tests/runtime/tiers.h"

#include <chrono>
#include <cstring>
#include <filesystem>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/runtime/executor.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/runtime/open_files.h"
#include "shardwright/tests/runtime/programs.h"

namespace shardwright::testing {
namespace {

using Floats = std::vector<float>;

// Several disk buffers, and a tail that fills no block.
constexpr int64_t kCount = 5003;
constexpr int64_t kBytes = kCount * sizeof(float);

// One rank with an executor of `text`, in which N stands for kCount.
class Rank {
 public:
  Rank(const Backend& backend, std::string_view text,
       Arenas::Options arenas = {}, bool poison = false, bool serial = false)
      : program_(Compile(
            absl::StrReplaceAll(text, {{"N", absl::StrCat(kCount)}}), poison)) {
    arenas.bytes = program_.arena_bytes;
    arenas.disk_folder = folder_.path();
    resources_ = Must(RankResources::Create(backend, arenas));
    executor_ = Must(Executor::Bind(program_, resources_, {1, serial}));
  }

  const Scratch& folder() const { return folder_; }
  const RankResources& resources() const { return resources_; }
  const TierTraffic& moved() const { return executor_->moved(); }

  absl::Status Run(const Floats& x = Floats(kCount)) {
    if (const auto input = executor_->Input("x"); !input.empty()) {
      std::memcpy(input.data(), x.data(), input.size());
    }
    return executor_->Run(1);
  }

  Floats Output(std::string_view name) const {
    const auto output = executor_->Output(name);
    Floats values(output.size() / sizeof(float));
    std::memcpy(values.data(), output.data(), output.size());
    return values;
  }

 private:
  Scratch folder_;
  Program program_;
  RankResources resources_;
  std::unique_ptr<Executor> executor_;
};

// factor * (first, first + 1, ...)
Floats Ramp(int first, int64_t count, float factor = 1) {
  Floats values(count);
  std::iota(values.begin(), values.end(), first);
  for (float& value : values) value *= factor;
  return values;
}

// x goes to the disk and back by each way, and is doubled on each processor.
// `part` begins and ends inside a block.
constexpr std::string_view kEveryRoute = R"(
  %a = state {name="a", tier="disk"} : f32[N]
  %b = state {name="b", tier="disk"} : f32[N]
  %old = move %b {from="disk", to="device"} @{stream=read}
  report %old {name="old"}
  %x = input {name="x"} : f32[N]
  %a1 = store %a, %x {from="device", to="disk"} @{stream=write}
  %h1 = move %a1 {from="disk", to="host"} @{stream=read}
  %h2 = add %h1, %h1 @{stream=host}
  %d1 = move %h2 {from="host", to="device"} @{stream=upload}
  %d2 = add %d1, %d1
  %h3 = move %d2 {from="device", to="host"} @{stream=download}
  %b1 = store %b, %h3 {from="host", to="disk"} @{stream=write}
  %d3 = move %b1 {from="disk", to="device"} @{stream=read}
  %h4 = move %d3 {from="device", to="host"}
  %d4 = move %h4 {from="host", to="device"}
  report %d4 {name="y"}
  %v = view %a1 {offset=1001} : f32[3001]
  %part = move %v {from="disk", to="device"} @{stream=read}
  report %part {name="part"}
)";

// Copies between two tiers, each of them a state of kCount elements.
std::string Copies(Tier from, Tier to, const std::vector<StreamId>& streams) {
  std::string text;
  for (const StreamId stream : streams) {
    absl::StrAppend(&text,
                    absl::StrReplaceAll(R"(
      %a$i = state {name="a$i", tier="$from"} : f32[N]
      %b$i = state {name="b$i", tier="$to"} : f32[N]
      %c$i = store %b$i, %a$i {from="$from", to="$to"} @{stream=$stream}
    )",
                                        {{"$i", absl::StrCat(text.size())},
                                         {"$from", Name(from)},
                                         {"$to", Name(to)},
                                         {"$stream", Name(stream)}}));
  }
  return text;
}

}  // namespace

void CheckEveryRoute(const Backend& backend) {
  for (const bool poison : {false, true}) {
    for (const bool serial : {false, true}) {
      CAPTURE(poison, serial);
      Rank rank(backend, kEveryRoute, {}, poison, serial);
      REQUIRE(2 * DiskBufferBytes(rank.resources().arenas->bytes().disk) <
              kBytes);
      Floats old(kCount);
      for (int step = 0; step < 4; ++step) {
        Must(rank.Run(Ramp(step, kCount)));
        // In parentheses, so that a failure does not print them.
        CHECK((rank.Output("old") == old));
        old = Ramp(step, kCount, 4);
        CHECK((rank.Output("y") == old));
        CHECK((rank.Output("part") == Ramp(step + 1001, 3001)));
        CHECK(rank.moved() == TierTraffic{2 * kBytes, 2 * kBytes,
                                          (3 * kBytes) + (4 * int64_t{3001}),
                                          2 * kBytes});
      }
      CHECK(rank.folder().List().empty());
    }
  }
}

void CheckThrottles(const Backend& backend) {
  constexpr double kSeconds = 0.04;  // For a copy at the slow rate.
  constexpr double kSlow = kBytes / kSeconds;
  constexpr double kFast = 100 * kSlow;
  struct Case {
    Tier from, to;
    std::vector<StreamId> streams;
    std::optional<double> host_rate, disk_rate;
  };
  using enum Tier;
  constexpr StreamId kRead = StreamId::kRead;
  constexpr StreamId kWrite = StreamId::kWrite;
  for (const Case& c : std::vector<Case>{
           {kHost, kDevice, {StreamId::kUpload, StreamId::kCompute}, kSlow},
           {kDevice, kHost, {StreamId::kCompute, StreamId::kDownload}, kSlow},
           {kDisk, kHost, {kRead, kRead}, {}, kSlow},
           {kHost, kDisk, {kWrite, kWrite}, kFast, kSlow},
           {kDisk, kDevice, {kRead, kRead}, kSlow, kFast},
           {kDevice, kDisk, {kWrite, kWrite}, kFast, kSlow}}) {
    CAPTURE(Name(c.from), Name(c.to));
    Rank rank(backend, Copies(c.from, c.to, c.streams),
              {.host_rate = c.host_rate, .disk_rate = c.disk_rate});
    const auto start = std::chrono::steady_clock::now();
    Must(rank.Run());
    const std::chrono::duration<double> taken =
        std::chrono::steady_clock::now() - start;
    CHECK(taken.count() >= 2 * kSeconds);
  }

  Rank rank(backend, kEveryRoute, {.host_rate = kFast, .disk_rate = kFast});
  Must(rank.Run(Ramp(0, kCount)));
  CHECK((rank.Output("y") == Ramp(0, kCount, 4)));
}

void CheckTruncationFailsTheStep(const Backend& backend) {
  // The first meets the file's end. The second extends the file before it
  // reads, and so finds zeros in `a`.
  for (const std::string_view text : {kEveryRoute, std::string_view(R"(
    %a = state {name="a", tier="disk"} : f32[N]
    %b = state {name="b", tier="disk"} : f32[N]
    %x = input {name="x"} : f32[N]
    %b1 = store %b, %x {from="device", to="disk"} @{stream=write}
    %b2 = move %b1 {from="disk", to="device"} @{stream=read}
    %a1 = move %a {from="disk", to="device"} @{stream=read}
  )")}) {
    Rank rank(backend, text);
    Must(rank.Run());
    std::filesystem::resize_file(OpenFilesIn(rank.folder().path()).at(0), 0);
    const absl::Status status = rank.Run();
    CHECK(absl::IsDataLoss(status));
    CHECK(status.message() ==
          "rank 0: cannot read the scratch file in memory.disk.path '" +
              rank.folder().path() + "': it has been truncated");

    float value = 0;
    CHECK(absl::IsDataLoss(rank.resources().arenas->Read(
        {0, sizeof(value), Tier::kDisk}, &value,
        rank.resources().stream(StreamId::kCompute))));
  }
}

}  // namespace shardwright::testing
