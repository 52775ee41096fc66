#ifndef SHARDWRIGHT_IR_ATTRIBUTES_H_
#define SHARDWRIGHT_IR_ATTRIBUTES_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/base/call_site.h"

namespace shardwright {

using Attribute = std::variant<bool, int64_t, double, std::string,
                               std::vector<int64_t>, std::vector<double>>;

// "a float", "a list of integers" and so on, for messages.
std::string_view DescribeType(const Attribute& value);

// The compile-time arguments of a node. On a node of a graph they are exactly
// those that the op's definition lists, with its types. Copies share their
// entries until one is changed.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries)
      : entries_(std::make_shared<std::vector<Entry>>(entries)) {}

  void Set(std::string_view name, Attribute value);
  // Null if absent.
  const Attribute* Find(std::string_view name) const;

  // Asked for a name or a type that is not there, these return zero or nothing,
  // and the rule, pass or kernel that asked fails with the line that did.
  bool Bool(std::string_view name, CallSite site = CallSite::current()) const;
  int64_t Int(std::string_view name, CallSite site = CallSite::current()) const;
  double Float(std::string_view name,
               CallSite site = CallSite::current()) const;
  const std::string& String(std::string_view name,
                            CallSite site = CallSite::current()) const;
  const std::vector<int64_t>& Ints(std::string_view name,
                                   CallSite site = CallSite::current()) const;
  const std::vector<double>& Floats(std::string_view name,
                                    CallSite site = CallSite::current()) const;

  const std::vector<Entry>& entries() const;
  bool operator==(const Attributes& other) const {
    return entries_ == other.entries_ || entries() == other.entries();
  }

 private:
  std::shared_ptr<std::vector<Entry>> entries_;
};

// Keeps the first mistake that a typed getter meets on this thread while it
// lives. Code that calls a user's function makes one first, and checks it
// afterwards. Where there is none, a mistake is only a warning.
class AttributeErrors {
 public:
  AttributeErrors();
  AttributeErrors(const AttributeErrors&) = delete;
  AttributeErrors& operator=(const AttributeErrors&) = delete;
  ~AttributeErrors();

  static void Report(const absl::Status& error);
  const absl::Status& status() const { return status_; }

 private:
  AttributeErrors* outer_;
  absl::Status status_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_ATTRIBUTES_H_
