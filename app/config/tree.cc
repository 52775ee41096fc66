#include "shardwright/app/config/tree.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "shardwright/base/status.h"

namespace shardwright::config {
namespace {

using Kind = Node::Kind;

Node* FindMember(Node& map, std::string_view key) {
  const auto found = std::ranges::find(map.children, key, &Node::key);
  return found == map.children.end() ? nullptr : &*found;
}

// Turns the member `a.b: 1` into `a: {b: 1}`.
absl::StatusOr<Node> Nest(Node member) {
  const std::vector<std::string> parts = absl::StrSplit(member.key, '.');
  if (parts.size() > kMaxDepth) return TooDeep(member.Origin());
  if (std::ranges::count(parts, "") > 0) return member;
  for (size_t i = parts.size() - 1; i > 0; --i) {
    Node map{.kind = Kind::kMap,
             .implied = true,
             .source = member.source,
             .line = member.line};
    member.key = parts[i];
    map.children.push_back(std::move(member));
    member = std::move(map);
  }
  member.key = parts[0];
  return member;
}

enum class OnClash : uint8_t { kRefuse, kReplace };

// Adds `member` to `map`, joining two maps of one name.
absl::Status Join(Node member, OnClash on_clash, Node& map) {
  Node* old = FindMember(map, member.key);
  if (old == nullptr) {
    map.children.push_back(std::move(member));
  } else if (old->kind == Kind::kMap && member.kind == Kind::kMap) {
    for (Node& child : member.children) {
      SW_RETURN_IF_ERROR(Join(std::move(child), on_clash, *old));
    }
  } else if (member.kind == Kind::kMap && old->kind != Kind::kNull) {
    return Invalid(member.Origin(), ": cannot set a key under '", member.key,
                   "', which has a plain value at ", old->Origin());
  } else if (on_clash == OnClash::kReplace) {
    *old = std::move(member);
  } else {
    return Invalid(member.Origin(), ": duplicate key '", member.key,
                   "', first given at ", old->Origin(), "; remove one");
  }
  return absl::OkStatus();
}

// `<<: *defaults` supplies the keys that `map` lacks.
absl::Status Inherit(Node base, Node& map) {
  if (base.kind != Kind::kMap && base.kind != Kind::kList) {
    return Invalid(base.Origin(), ": '<<' takes a map or a list of maps");
  }
  for (Node& child : base.children) {
    if (base.kind == Kind::kList) {
      SW_RETURN_IF_ERROR(Inherit(std::move(child), map));
    } else if (Node* own = FindMember(map, child.key); own == nullptr) {
      map.children.push_back(std::move(child));
    } else if (own->implied && child.kind == Kind::kMap) {
      SW_RETURN_IF_ERROR(Inherit(std::move(child), *own));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status TooDeep(std::string_view origin) {
  return Invalid(origin, ": values are nested more than ", kMaxDepth, " deep");
}

absl::Status PairUp(Node& map) {
  std::vector<Node> items = std::exchange(map.children, {});
  if (items.size() / 2 > kMaxMembers) {
    return Invalid(map.Origin(), ": a map has over ", kMaxMembers, " keys");
  }
  std::map<std::string, std::string> origins;
  std::optional<Node> base;
  for (size_t i = 0; i + 1 < items.size(); i += 2) {
    const Node& key = items[i];
    Node& value = items[i + 1];
    if (key.text.empty()) {
      return Invalid(key.Origin(), ": a key must be a name");
    }
    // YAML reads {lr: 0,5} as {lr: 0, 5: null}.
    if (i > 0 && value.kind == Kind::kNull &&
        absl::ascii_isdigit(key.text[0])) {
      return Invalid(key.Origin(), ": the number of '", items[i - 2].text,
                     "' has a comma", kCommaAdvice);
    }
    if (const auto [first, fresh] = origins.emplace(key.text, key.Origin());
        !fresh) {
      return Invalid(key.Origin(), ": duplicate key '", key.text,
                     "', first given at ", first->second, "; join the two");
    }
    value.key = key.text;
    value.line = key.line;
    if (key.text == "<<") {
      base = std::move(value);
      continue;
    }
    SW_ASSIGN_OR_RETURN(Node member, Nest(std::move(value)));
    SW_RETURN_IF_ERROR(Join(std::move(member), OnClash::kRefuse, map));
  }
  return base ? Inherit(*std::move(base), map) : absl::OkStatus();
}

absl::Status Override(Node member, Node& map) {
  SW_ASSIGN_OR_RETURN(Node nested, Nest(std::move(member)));
  return Join(std::move(nested), OnClash::kReplace, map);
}

}  // namespace shardwright::config
