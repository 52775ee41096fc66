#ifndef SHARDWRIGHT_TESTS_API_LAYOUTS_H_
#define SHARDWRIGHT_TESTS_API_LAYOUTS_H_

#include <string>
#include <vector>

#include "shardwright/shardwright.h"
#include "shardwright/tests/engine/models.h"

namespace shardwright::testing {

// `options` as they are, at each stage, and with each kind of offload.
inline std::vector<EngineOptions> EveryLayout(const EngineOptions& options,
                                              const std::string& disk) {
  std::vector<EngineOptions> all = {options};
  const auto add = [&](int ranks, int stage) -> EngineOptions& {
    EngineOptions& added = all.emplace_back(options);
    added.ranks = ranks;
    added.sharding.stage = stage;
    added.memory.disk.path = disk;
    added.compile.poison = true;
    return added;
  };
  for (int stage = 0; stage <= 3; ++stage) add(2 + (stage % 2), stage);
  add(2, 3).offload = {.optimizer = Tier::kHost,
                       .update = Tier::kHost,
                       .gradients = Tier::kHost};
  add(2, 2).offload = {.optimizer = Tier::kHost, .update = Tier::kDevice};
  add(3, 3).offload = {.optimizer = Tier::kDisk, .parameters = Tier::kDisk};
  add(2, 3).recompute = EngineOptions::Recompute::kFull;
  add(2, 3).compile.pipeline = "deepcompile";
  return all;
}

// "engine_test.cc:12: ", for a call that is so many lines further up.
inline std::string LineAbove(int lines, CallSite site = CallSite::current()) {
  const std::string here = ToString(site);
  return here.substr(0, here.rfind(':') + 1) +
         std::to_string(site.line() - lines) + ": ";
}

}  // namespace shardwright::testing

#endif  // SHARDWRIGHT_TESTS_API_LAYOUTS_H_
