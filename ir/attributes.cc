#include "shardwright/ir/attributes.h"

#include "absl/log/absl_check.h"

namespace shardwright {
namespace {

template <typename T>
const T& Get(const Attributes& attributes, std::string_view name) {
  const T* value = std::get_if<T>(attributes.Find(name));
  ABSL_CHECK(value != nullptr) << "no attribute '" << name << "' of that type";
  return *value;
}

}  // namespace

void Attributes::Set(std::string_view name, Attribute value) {
  for (Entry& entry : entries_) {
    if (entry.first == name) {
      entry.second = std::move(value);
      return;
    }
  }
  entries_.emplace_back(name, std::move(value));
}

const Attribute* Attributes::Find(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

bool Attributes::Bool(std::string_view name) const {
  return Get<bool>(*this, name);
}

int64_t Attributes::Int(std::string_view name) const {
  return Get<int64_t>(*this, name);
}

double Attributes::Float(std::string_view name) const {
  return Get<double>(*this, name);
}

const std::string& Attributes::String(std::string_view name) const {
  return Get<std::string>(*this, name);
}

const std::vector<int64_t>& Attributes::Ints(std::string_view name) const {
  return Get<std::vector<int64_t>>(*this, name);
}

const std::vector<double>& Attributes::Floats(std::string_view name) const {
  return Get<std::vector<double>>(*this, name);
}

}  // namespace shardwright
