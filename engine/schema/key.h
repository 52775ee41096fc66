// A config key is one row of a table. Parsing, range checks, the reference,
// agreement between ranks and the comparison on resume all walk that table.

#ifndef SHARDWRIGHT_ENGINE_SCHEMA_KEY_H_
#define SHARDWRIGHT_ENGINE_SCHEMA_KEY_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/base/status.h"
#include "shardwright/engine/schema/node.h"
#include "shardwright/engine/schema/values.h"

namespace shardwright::config {

// What `train` does if a key differs from that of the run in its output folder.
// It refuses to take a finished run for this one unless the key is kIgnore.
enum class OnChange : uint8_t {
  kRefuse,  // The saved state would mean nothing, so the run is not resumed.
  kNote,    // The run resumes, with a note that it will learn something else.
  kAllow,   // The run resumes without a word.
  kIgnore,  // The key has no bearing on the result, and is never compared.
};

// The parts of a key that do not depend on the struct that holds its value. The
// defaults are the safe choices, and Row's methods describe the others.
struct KeyTraits {
  std::string_view name;  // The name is dotted, as in "section.key".
  std::string_view help;  // The help has names and values in backquotes.
  OnChange on_change = OnChange::kNote;
  bool ranks_may_differ = false;
  bool stands_for_section = false;
  bool describes_input = false;
  bool is_per_command = false;
};

// A key whose value is held in a `Settings`.
template <typename Settings>
struct BasicKey : KeyTraits {
  struct UnusedCase {
    std::function<bool(const Settings&)> holds;
    std::string_view reason;  // The reason continues "... has no effect, as ".
  };

  // Refuses a value that is out of range, or that other keys rule out.
  absl::Status Check(const Settings& settings) const {
    for (const auto& check : checks) SW_RETURN_IF_ERROR(check(settings));
    return absl::OkStatus();
  }

  // Returns why the other settings leave the key without effect, if they do.
  std::optional<std::string_view> WhyUnused(const Settings& settings) const {
    for (const auto& [holds, reason] : unused_cases) {
      if (holds(settings)) return reason;
    }
    return std::nullopt;
  }

  // Sets the value. An error continues a sentence that begins with the name.
  std::function<absl::Status(const Node&, Settings&)> read;
  // Returns the value as YAML.
  std::function<std::string(const Settings&)> write;
  std::vector<std::function<absl::Status(const Settings&)>> checks;
  std::vector<UnusedCase> unused_cases;
};

// Reaches a member of a `Settings`, however deeply the member is nested.
template <typename Settings, typename T>
struct Member {
  Member(T& (*edit)(Settings&), const T& (*get)(const Settings&))
      : edit(edit), get(get) {}

  T& (*edit)(Settings&);
  const T& (*get)(const Settings&);
};

// Makes the Member for `path`, such as batch.global, in the struct `Settings`.
// NOLINTBEGIN(bugprone-macro-parentheses): a type takes no parentheses.
#define SW_MEMBER(Settings, path)                                 \
  ::shardwright::config::Member(                                  \
      +[](Settings& settings) -> auto& { return settings.path; }, \
      +[](const Settings& settings) -> auto& { return settings.path; })
// NOLINTEND(bugprone-macro-parentheses)

// Builds a key:
//
//   Row("batch.global", SW_MEMBER(EngineOptions, batch.global),
//       Integer<int64_t>(), "Samples per optimizer step.")
//       .Range(AtLeast(1))
//
// Unless the row says otherwise, all ranks must agree on the value, and a
// resumed run notes a change to it.
template <typename Settings, typename T>
class Row {
 public:
  Row(std::string_view name, Member<Settings, T> member, const Codec<T>& codec,
      std::string_view help)
      : member_(member) {
    key_.name = name;
    key_.help = help;
    key_.read = [member, read = codec.read](
                    const Node& node, Settings& settings) -> absl::Status {
      SW_ASSIGN_OR_RETURN(member.edit(settings), read(node));
      return absl::OkStatus();
    };
    key_.write = [member, write = codec.write](const Settings& settings) {
      return write(member.get(settings));
    };
  }

  // Adds a check of the value, whether it was parsed or set from C++.
  Row& Range(
      std::function<absl::Status(std::string_view name, const T&)> check) {
    key_.checks.emplace_back(
        [name = key_.name, member = member_,
         check = std::move(check)](const Settings& settings) {
          return check(name, member.get(settings));
        });
    return *this;
  }

  // Adds a check that also reads other keys. Earlier rows have passed theirs.
  Row& Requires(absl::Status (*check)(std::string_view name, const T&,
                                      const Settings&)) {
    key_.checks.emplace_back(
        [name = key_.name, member = member_, check](const Settings& settings) {
          return check(name, member.get(settings), settings);
        });
    return *this;
  }

  // Adds a case in which the key has no effect, so that setting it gets a
  // warning. The first case that holds gives the reason.
  Row& UnusedIf(bool (*holds)(const Settings&), std::string_view reason) {
    key_.unused_cases.push_back({holds, reason});
    return *this;
  }

  Row& IfChanged(OnChange action) {
    key_.on_change = action;
    return *this;
  }

  // Lets each rank have its own value, such as a path on its machine.
  Row& RanksMayDiffer() {
    key_.ranks_may_differ = true;
    return *this;
  }

  // Gives the key a plain value that is written in place of its section.
  Row& StandsForSection() {
    key_.stands_for_section = true;
    return *this;
  }

  // Marks a key that says which model or data a run has. summary.json records
  // those, since the content behind a path can change.
  Row& DescribesInput() {
    key_.describes_input = true;
    return *this;
  }

  // Marks a key that says where one command writes or stops. It is never
  // compared, and native.yaml leaves it out if the command line set it.
  Row& PerCommand() {
    key_.is_per_command = true;
    return IfChanged(OnChange::kIgnore);
  }

  // Replaces the codec's parser, for a key that sets only part of its member.
  Row& ParsedBy(absl::Status (*read)(const Node&, Settings&)) {
    key_.read = read;
    return *this;
  }

  const BasicKey<Settings>& key() const { return key_; }
  Member<Settings, T> member() const { return member_; }

 private:
  Member<Settings, T> member_;
  BasicKey<Settings> key_;
};

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_ENGINE_SCHEMA_KEY_H_
