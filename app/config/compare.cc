#include "shardwright/app/config/compare.h"

#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "shardwright/app/config/schema.h"

namespace shardwright::config {
namespace {

// A fact that belongs to no key gets the safe defaults.
KeyTraits TraitsOfFact(std::string_view name) {
  for (; !name.empty(); name = name.substr(0, name.rfind('.'))) {
    if (const Key* key = FindKey(name))
      return static_cast<const KeyTraits&>(*key);
    if (name.find('.') == std::string_view::npos) break;
  }
  return {};
}

template <typename Predicate>
Facts Filter(Facts facts, Predicate keeps) {
  std::erase_if(facts, [&](const auto& fact) {
    return !keeps(TraitsOfFact(fact.first));
  });
  return facts;
}

}  // namespace

Facts FactsForRanks(Facts facts) {
  return Filter(std::move(facts),
                [](const KeyTraits& key) { return !key.ranks_may_differ; });
}

Facts FactsForCheckpoint(Facts facts) {
  return Filter(std::move(facts), [](const KeyTraits& key) {
    return key.on_change == OnChange::kRefuse ||
           key.on_change == OnChange::kNote;
  });
}

Facts FactsOfInputs(Facts facts) {
  return Filter(std::move(facts),
                [](const KeyTraits& key) { return key.describes_input; });
}

std::vector<std::string> Changes(const Facts& saved, const Facts& now) {
  std::vector<std::string> changes;
  for (const auto& [name, value] : now) {
    const auto before = saved.find(name);
    if (before != saved.end() && before->second != value) {
      changes.push_back(
          absl::StrCat(name, " was ", before->second, " and is ", value));
    }
  }
  return changes;
}

std::vector<std::string> Changes(const Facts& saved, const Facts& now,
                                 OnChange action) {
  return Changes(saved, Filter(now, [action](const KeyTraits& key) {
                   return key.on_change == action;
                 }));
}

std::optional<std::string> FirstDifference(const Config& wanted,
                                           const Config& resolved) {
  // These two decide which keys had no effect, and so were not written.
  Config here = wanted;
  here.engine.ranks = resolved.engine.ranks;
  here.engine.precision.compute = resolved.engine.precision.compute;
  for (const Key& key : Schema()) {
    if (key.on_change == OnChange::kIgnore || IsUnusedDefault(key, here))
      continue;
    const std::string value = key.write(wanted);
    if (value != "auto" && value != key.write(resolved)) {
      return std::string(key.name);
    }
  }
  return std::nullopt;
}

}  // namespace shardwright::config
