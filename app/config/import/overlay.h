#ifndef SHARDWRIGHT_APP_CONFIG_IMPORT_OVERLAY_H_
#define SHARDWRIGHT_APP_CONFIG_IMPORT_OVERLAY_H_

#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/app/config/config.h"
#include "shardwright/engine/schema/node.h"
#include "shardwright/engine/schema/values.h"

namespace shardwright::config {

// These are the keys that the command line sets, even if it sets them to
// `auto`.
using CommandLineKeys = std::set<std::string_view>;

// A key of another tool's config, which the file may lack.
struct Entry {
  static Entry Root(const Node& root) { return {root.source, "", &root}; }

  Entry operator[](std::string_view key) const;
  std::vector<Entry> children() const;

  bool is_missing() const {
    return node == nullptr || node->kind == Node::Kind::kNull;
  }
  bool is_auto() const { return node != nullptr && Is(*node, "auto"); }
  bool has_value() const { return !is_missing() && !is_auto(); }
  // Returns whether the value is one of `words`, such as "a|b|c".
  bool IsOneOf(const std::string& words) const {
    return node != nullptr && MatchSpelling(*node, {words});
  }

  std::shared_ptr<const Source> source;
  std::string name;  // The name is dotted.
  const Node* node = nullptr;
};

// Keys that have no effect, for one reason.
struct IgnoredKeys {
  std::string_view keys;  // "a b c"
  std::string_view reason;
};

// Lays other tools' configs over ours, and gives each of their keys one
// outcome. The first outcome that a key gets stays. The first error is kept for
// Finish, so rules read as plain statements.
//
// A value in their file beats our default, and must equal one in our file. The
// command line beats both.
class Overlay {
 public:
  // Both arguments must outlive the overlay, as must the trees that entries
  // point into.
  Overlay(const CommandLineKeys& on_command_line, Config& config)
      : on_command_line_(on_command_line), config_(config) {}

  Config& config() { return config_; }
  const EngineOptions& options() const { return config_.engine; }
  bool ok() const { return status_.ok(); }

  bool IsOnCommandLine(std::string_view key) const {
    return on_command_line_.contains(key);
  }
  // Returns whether the key was set on the command line, in our file, or by an
  // earlier entry.
  bool IsGiven(std::string_view key) const {
    return IsOnCommandLine(key) || config_.origins.contains(key);
  }

  // Returns nothing if the entry is missing, `auto` or invalid.
  template <typename T>
  std::optional<T> Read(const Entry& entry, const Codec<T>& codec) {
    if (!entry.has_value()) return std::nullopt;
    const absl::StatusOr<T> value = codec.read(*entry.node);
    Fail(WithKeyName(*entry.node, entry.name, value.status()));
    return value.ok() ? std::optional(*value) : std::nullopt;
  }
  bool IsTrue(const Entry& entry) {
    return Read(entry, Boolean()).value_or(false);
  }
  // Returns whether the entry is a map. Any other value is an error.
  bool IsSection(const Entry& entry);

  // Sets our `key` to the entry's value, or to `value`, which it stands for. An
  // entry that is `auto` leaves the key alone, and a missing one does nothing.
  void Apply(const Entry& entry, std::string_view key);
  void Apply(const Entry& entry, std::string_view key, std::string_view value);
  // These two act as Apply does, but a missing entry sets the other tool's
  // default, unless the key is given.
  void ApplyOr(const Entry& entry, std::string_view key,
               std::string_view fallback);
  void Default(const Entry& entry, std::string_view key,
               std::string_view value);

  // Records that the present value of `key` already reflects the entry.
  void MarkApplied(const Entry& entry, std::string_view key,
                   std::string_view remark = "");
  // These two also apply to every key under the entry.
  void Ignore(const Entry& entry, std::string_view reason);
  void Refuse(const Entry& entry, std::string_view reason);
  // Refuses an entry unless it is missing, `auto` or one of the `harmless`
  // spellings, which ask for nothing.
  void RefuseUnless(const Entry& entry, const std::string& harmless,
                    std::string_view feature);
  void Ignore(const Entry& section, std::initializer_list<IgnoredKeys> ignored);
  // Refuses the section's keys that have no outcome yet.
  void RefuseRest(const Entry& section, std::string_view reason);

  // Fails because the given value of `key` rules the entry out, unless the
  // command line set it.
  void ReportConflict(const Entry& entry, std::string_view key,
                      std::string_view detail = "");
  void Fail(const absl::Status& status) { status_.Update(status); }

  // Lists in the config the outcomes of the keys under each root. The error
  // names every key that is refused.
  absl::Status Finish(std::span<const Entry> roots);

 private:
  struct Outcome {
    std::string setting;
    std::string reason;
    bool refused = false;
  };

  void Set(const Entry& entry, std::string_view key, const Node& value);
  void Decide(const Entry& entry, const Outcome& outcome);
  void List(const Entry& entry, const Outcome* inherited,
            std::string& refusals);

  const CommandLineKeys& on_command_line_;
  Config& config_;
  std::map<const Node*, Outcome> outcomes_;
  std::vector<Config::ImportedKey> defaults_;
  absl::Status status_;
};

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_IMPORT_OVERLAY_H_
