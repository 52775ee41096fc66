#include "shardwright/app/config/import/overlay.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_split.h"
#include "shardwright/app/config/document.h"
#include "shardwright/app/config/schema.h"
#include "shardwright/base/status.h"

namespace shardwright::config {
namespace {

Node Scalar(const Entry& entry, std::string_view text) {
  return {.kind = Node::Kind::kScalar,
          .text = std::string(text),
          .source = entry.source};
}

// Numbers that were worked out may differ from typed ones in their last bits.
bool IsSame(const std::string& a, const std::string& b) {
  const Node first{.kind = Node::Kind::kScalar, .text = a};
  const Node second{.kind = Node::Kind::kScalar, .text = b};
  const absl::StatusOr<double> x = Real().read(first);
  const absl::StatusOr<double> y = Real().read(second);
  return a == b ||
         (x.ok() && y.ok() && std::abs(*x - *y) <= 1e-14 * std::abs(*x));
}

}  // namespace

Entry Entry::operator[](std::string_view key) const {
  Entry child{source, absl::StrCat(name, name.empty() ? "" : ".", key)};
  if (node != nullptr && node->kind == Node::Kind::kMap) {
    const auto found = std::ranges::find(node->children, key, &Node::key);
    if (found != node->children.end()) child.node = &*found;
  }
  return child;
}

std::vector<Entry> Entry::children() const {
  std::vector<Entry> entries;
  if (node == nullptr || node->kind != Node::Kind::kMap) return entries;
  for (const Node& child : node->children)
    entries.push_back((*this)[child.key]);
  return entries;
}

bool Overlay::IsSection(const Entry& entry) {
  if (!entry.has_value()) {
    Ignore(entry, "it leaves our settings as they are");
    return false;
  }
  if (entry.node->kind == Node::Kind::kMap) return true;
  Fail(WithKeyName(*entry.node, entry.name,
                   Mismatch(*entry.node, "a section of keys")));
  return false;
}

void Overlay::Apply(const Entry& entry, std::string_view key) {
  if (entry.node != nullptr) Set(entry, key, *entry.node);
}

void Overlay::Apply(const Entry& entry, std::string_view key,
                    std::string_view value) {
  Set(entry, key, Scalar(entry, value));
}

void Overlay::ApplyOr(const Entry& entry, std::string_view key,
                      std::string_view fallback) {
  if (entry.is_missing()) Default(entry, key, fallback);
  Apply(entry, key);
}

void Overlay::Set(const Entry& entry, std::string_view key, const Node& value) {
  if (entry.is_missing()) return Ignore(entry, "it is null");
  if (entry.is_auto()) return MarkApplied(entry, key, "for \"auto\"");
  const Key& ours = *FindKey(key);
  Config changed = config_;
  Fail(WithKeyName(*entry.node, entry.name, ours.read(value, changed)));
  if (!ok()) return;
  if (!IsGiven(key)) {
    config_ = changed;
    config_.origins[std::string(key)] = {entry.node->Origin(),
                                         /*imported=*/true};
  } else if (!IsSame(ours.write(changed), ours.write(config_))) {
    return ReportConflict(entry, key);
  }
  // One of their keys may stand for two of ours.
  Outcome& outcome =
      outcomes_.try_emplace(entry.node, Outcome{std::string(key)})
          .first->second;
  if (outcome.setting.empty() && !outcome.refused) {
    outcome.setting = key;
    outcome.reason = "but " + outcome.reason;
  } else if (outcome.setting != key && !outcome.refused) {
    outcome.reason = absl::StrCat(key, "=", ours.write(config_));
  }
}

void Overlay::Default(const Entry& entry, std::string_view key,
                      std::string_view value) {
  if (IsGiven(key)) return;
  const Key& ours = *FindKey(key);
  const std::string before = ours.write(config_);
  const absl::StatusOr<Node> node = ParseDocument(value, *entry.source);
  Fail(node.ok() ? ours.read(*node, config_) : node.status());
  if (ours.write(config_) == before || !entry.is_missing()) return;
  defaults_.push_back(
      {entry.source->name, entry.name, std::string(key), "their default"});
}

void Overlay::MarkApplied(const Entry& entry, std::string_view key,
                          std::string_view remark) {
  Decide(entry, {std::string(key), std::string(remark)});
}

void Overlay::Ignore(const Entry& entry, std::string_view reason) {
  Decide(entry, {.reason = std::string(reason)});
}

void Overlay::Refuse(const Entry& entry, std::string_view reason) {
  // After an error, a key may lack its outcome for that reason alone.
  if (ok()) Decide(entry, {.reason = std::string(reason), .refused = true});
}

void Overlay::RefuseUnless(const Entry& entry, const std::string& harmless,
                           std::string_view feature) {
  const auto is_same = [&](std::string_view spelling) {
    return IsSame(entry.node->text, std::string(spelling));
  };
  const std::vector<std::string_view> spellings = absl::StrSplit(harmless, '|');
  if (!entry.has_value() || entry.IsOneOf(harmless) ||
      std::ranges::any_of(spellings, is_same))
    return Ignore(entry, absl::StrCat("it does not ask for ", feature));
  Refuse(entry, absl::StrCat("Shardwright has no ", feature));
}

void Overlay::Ignore(const Entry& section,
                     std::initializer_list<IgnoredKeys> ignored) {
  for (const auto& [keys, reason] : ignored) {
    for (const std::string_view key : absl::StrSplit(keys, ' '))
      Ignore(section[key], reason);
  }
}

void Overlay::RefuseRest(const Entry& section, std::string_view reason) {
  if (section.has_value() && section.node->kind == Node::Kind::kMap &&
      section.node->children.empty()) {
    Ignore(section, "it is empty");
  }
  for (const Entry& child : section.children()) {
    const auto has_outcome = [&](const Entry& entry) {
      return outcomes_.contains(entry.node);
    };
    if (child.is_missing()) Ignore(child, "it is null");
    if (std::ranges::none_of(child.children(), has_outcome))
      Refuse(child, reason);
  }
}

void Overlay::ReportConflict(const Entry& entry, std::string_view key,
                             std::string_view detail) {
  const std::string value = FindKey(key)->write(config_);
  if (IsOnCommandLine(key))
    return Ignore(entry,
                  absl::StrCat("the command line sets ", key, "=", value));
  const auto origin = config_.origins.find(key);
  Fail(Invalid(
      entry.node->Origin(), ": ", entry.name, " is ", Describe(*entry.node),
      detail, ", and ", key, " is ", value,
      origin == config_.origins.end() ? "" : " at " + origin->second.place,
      "; remove one, or set ", key, " on the command line, which beats both"));
}

void Overlay::Decide(const Entry& entry, const Outcome& outcome) {
  if (entry.node != nullptr) outcomes_.emplace(entry.node, outcome);
}

void Overlay::List(const Entry& entry, const Outcome* inherited,
                   std::string& refusals) {
  const auto own = outcomes_.find(entry.node);
  const Outcome* outcome = own == outcomes_.end() ? inherited : &own->second;
  const std::vector<Entry> children = entry.children();
  if (outcome != nullptr && outcome->refused) {
    absl::StrAppend(&refusals, refusals.empty() ? "" : "\n",
                    entry.node->Origin(), ": ", entry.name,
                    " is refused: ", outcome->reason);
  } else if (!children.empty() || entry.name.empty()) {
    for (const Entry& child : children) List(child, outcome, refusals);
  } else if (outcome != nullptr) {
    config_.imported_keys.push_back(
        {entry.source->name, entry.name, outcome->setting, outcome->reason});
  } else if (entry.node->kind == Node::Kind::kMap) {
    config_.imported_keys.push_back(
        {entry.source->name, entry.name, "", "it is empty"});
  } else {
    Fail(Internal(entry.node->Origin(), ": ", entry.name,
                  " was given no outcome"));
  }
}

absl::Status Overlay::Finish(std::span<const Entry> roots) {
  std::string refusals;
  for (const Entry& root : roots) {
    if (root.node == nullptr) continue;
    List(root, nullptr, refusals);
    for (const Config::ImportedKey& imported : defaults_) {
      if (imported.file == root.source->name &&
          !FindKey(imported.setting)->WhyUnused(config_))
        config_.imported_keys.push_back(imported);
    }
  }
  return refusals.empty() ? status_ : Invalid(refusals);
}

}  // namespace shardwright::config
