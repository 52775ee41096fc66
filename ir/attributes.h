#ifndef SHARDWRIGHT_IR_ATTRIBUTES_H_
#define SHARDWRIGHT_IR_ATTRIBUTES_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace shardwright {

using Attribute = std::variant<bool, int64_t, double, std::string,
                               std::vector<int64_t>, std::vector<double>>;

// The compile-time arguments of a node. On a node of a graph they are exactly
// those that the op's definition lists, with its types, so the typed getters
// cannot fail there.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries) : entries_(entries) {}

  void Set(std::string_view name, Attribute value);
  // Null if absent.
  const Attribute* Find(std::string_view name) const;

  bool Bool(std::string_view name) const;
  int64_t Int(std::string_view name) const;
  double Float(std::string_view name) const;
  const std::string& String(std::string_view name) const;
  const std::vector<int64_t>& Ints(std::string_view name) const;
  const std::vector<double>& Floats(std::string_view name) const;

  const std::vector<Entry>& entries() const { return entries_; }

  bool operator==(const Attributes&) const = default;

 private:
  std::vector<Entry> entries_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_ATTRIBUTES_H_
