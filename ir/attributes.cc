#include "shardwright/ir/attributes.h"

#include <array>
#include <memory>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/base/warning.h"

namespace shardwright {
namespace {

thread_local AttributeErrors* innermost_errors = nullptr;

template <typename T>
const T& Get(const Attributes& attributes, std::string_view name,
             const CallSite& site) {
  const Attribute* found = attributes.Find(name);
  if (const T* value = std::get_if<T>(found)) return *value;
  static const auto* const zero = new Attribute(T{});
  AttributeErrors::Report(
      At(site,
         found == nullptr
             ? Invalid("there is no attribute '", name, "'")
             : Invalid("the attribute '", name, "' is ", DescribeType(*found),
                       ", and is read as ", DescribeType(*zero))));
  return std::get<T>(*zero);
}

}  // namespace

std::string_view DescribeType(const Attribute& value) {
  // In the order of Attribute's alternatives.
  constexpr std::array kTypes = {
      "a bool",   "an integer",         "a float",
      "a string", "a list of integers", "a list of floats"};
  return kTypes[value.index()];
}

const std::vector<Attributes::Entry>& Attributes::entries() const {
  static const auto* const none = new std::vector<Entry>;
  return entries_ == nullptr ? *none : *entries_;
}

void Attributes::Set(std::string_view name, Attribute value) {
  if (entries_.use_count() != 1)
    entries_ = std::make_shared<std::vector<Entry>>(entries());
  for (Entry& entry : *entries_) {
    if (entry.first == name) {
      entry.second = std::move(value);
      return;
    }
  }
  entries_->emplace_back(name, std::move(value));
}

const Attribute* Attributes::Find(std::string_view name) const {
  for (const Entry& entry : entries()) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

bool Attributes::Bool(std::string_view name, CallSite site) const {
  return Get<bool>(*this, name, site);
}

int64_t Attributes::Int(std::string_view name, CallSite site) const {
  return Get<int64_t>(*this, name, site);
}

double Attributes::Float(std::string_view name, CallSite site) const {
  return Get<double>(*this, name, site);
}

const std::string& Attributes::String(std::string_view name,
                                      CallSite site) const {
  return Get<std::string>(*this, name, site);
}

const std::vector<int64_t>& Attributes::Ints(std::string_view name,
                                             CallSite site) const {
  return Get<std::vector<int64_t>>(*this, name, site);
}

const std::vector<double>& Attributes::Floats(std::string_view name,
                                              CallSite site) const {
  return Get<std::vector<double>>(*this, name, site);
}

AttributeErrors::AttributeErrors()
    : outer_(std::exchange(innermost_errors, this)) {}

AttributeErrors::~AttributeErrors() { innermost_errors = outer_; }

void AttributeErrors::Report(const absl::Status& error) {
  if (innermost_errors == nullptr)
    return WarnOnce(std::string(error.message()));
  innermost_errors->status_.Update(error);
}

}  // namespace shardwright
