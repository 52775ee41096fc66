#include "shardwright/data/jinja/context.h"

#include <algorithm>
#include <cstring>
#include <limits>

namespace shardwright::jinja {
namespace {

// This lies just before the data of a growable value. Both count bytes.
struct Room {
  size_t used;
  size_t capacity;
};

// About the size of `root` as JSON text.
int64_t InputBytes(const Json& root) {
  constexpr size_t kPunctuation = 4;
  size_t bytes = 0;
  std::vector<const Json*> pending = {&root};
  while (!pending.empty()) {
    const Json& json = *pending.back();
    pending.pop_back();
    bytes += kPunctuation;
    if (const auto* text = json.get_ptr<const Json::string_t*>()) {
      bytes += text->size();
    } else if (const auto* array = json.get_ptr<const Json::array_t*>()) {
      for (const Json& item : *array) pending.push_back(&item);
    } else if (const auto* object = json.get_ptr<const Json::object_t*>()) {
      for (const auto& [key, item] : *object) {
        bytes += key.size();
        pending.push_back(&item);
      }
    }
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace

Context::Context(const Json& variables, const RenderOptions& options)
    : variables_(variables),
      options_(options),
      steps_{options.limits.steps, "steps"},
      memory_{options.limits.memory_bytes, "bytes of memory"},
      output_{options.limits.output_bytes, "bytes of output"},
      depth_left_(options.limits.depth) {}

void Context::GrantOrFail(const Budget& budget) {
  if (!granted_) {
    granted_ = true;
    const int64_t grants =
        1 + InputBytes(variables_) /
                std::max<int64_t>(options_.limits.input_bytes_per_grant, 1);
    for (Budget* each : {&steps_, &memory_, &output_}) {
      each->limit =
          std::min(each->limit, std::numeric_limits<int64_t>::max() / grants) *
          grants;
    }
  }
  if (budget.used > budget.limit) ExceededAt(line_, budget.limit, budget.unit);
}

void Context::FailUndefined(Value value) const {
  constexpr size_t kMaxShown = 100;
  if (value.size == 0 || value.size > kMaxShown) Fail("a value is undefined");
  Fail("'", value.text(), "' is undefined");
}

void Context::CheckSize(size_t size) const {
  constexpr size_t kMax = std::numeric_limits<int32_t>::max();
  if (size > kMax) ExceededAt(line_, kMax, "bytes or items in one value");
}

void* Context::Allocate(size_t bytes) {
  constexpr size_t kBlockBytes = size_t{64} << 10;
  bytes = (bytes + alignof(Value) - 1) / alignof(Value) * alignof(Value);
  Reserve(bytes);
  if (bytes > free_bytes_) {
    const bool alone = bytes > kBlockBytes / 8;
    blocks_.push_back(
        std::make_unique_for_overwrite<char[]>(alone ? bytes : kBlockBytes));
    if (alone) return blocks_.back().get();
    free_ = blocks_.back().get();
    free_bytes_ = kBlockBytes;
  }
  void* memory = free_;
  free_ += bytes;
  free_bytes_ -= bytes;
  return memory;
}

Value Context::NewString(std::string_view text, bool markup) {
  CheckSize(text.size());
  Scan(text.size());
  auto* copy = static_cast<char*>(Allocate(text.size()));
  std::ranges::copy(text, copy);
  return Value::String({copy, text.size()}, markup);
}

Value Context::NewList(absl::Span<const Value> items, Kind kind) {
  CheckSize(items.size());
  auto* copy = static_cast<Value*>(Allocate(items.size() * sizeof(Value)));
  std::uninitialized_copy(items.begin(), items.end(), copy);
  return Value::Of(kind, copy, items.size());
}

Value Context::Concatenate(Value left, const void* more, size_t count,
                           size_t width) {
  if (count == 0) return left;
  CheckSize(left.size + count);
  const size_t before = left.size * width;
  const size_t after = before + count * width;
  Room* room = left.growable ? left.as<Room>() - 1 : nullptr;
  // If `used` differs, another value has already taken the room.
  if (room == nullptr || room->used != before || room->capacity < after) {
    const size_t capacity = after + std::min(before, after / 2) + 32;
    Scan(before);
    room = new (Allocate(sizeof(Room) + capacity)) Room{before, capacity};
    if (before > 0) std::memcpy(room + 1, left.data, before);
    left.data = room + 1;
    left.growable = true;
  }
  Scan(after - before);
  std::memcpy(left.as<char>() + before, more, after - before);
  room->used = after;
  left.size += static_cast<uint32_t>(count);
  return left;
}

Value Context::View(const Json& json) const {
  const auto view = [this](Kind kind, const auto* container) {
    CheckSize(container->size());
    Value value = Value::Of(kind, container->data(), container->size());
    value.json = kind != Kind::kString;
    return value;
  };
  switch (json.type()) {
    case Json::value_t::string:
      return view(Kind::kString, json.get_ptr<const Json::string_t*>());
    case Json::value_t::object:
      return view(Kind::kDict, json.get_ptr<const Json::object_t*>());
    case Json::value_t::array:
      return view(Kind::kList, json.get_ptr<const Json::array_t*>());
    case Json::value_t::null:
      return Value::None();
    case Json::value_t::boolean:
      return Value::Bool(json.get<bool>());
    case Json::value_t::number_float:
      return Value::Float(json.get<double>());
    case Json::value_t::number_unsigned:
      if (json.get<uint64_t>() > std::numeric_limits<int64_t>::max()) {
        Unsupported("an integer of more than 63 bits");
      }
      [[fallthrough]];
    case Json::value_t::number_integer:
      return Value::Int(json.get<int64_t>());
    default:
      Fail("a variable holds binary data");
  }
}

}  // namespace shardwright::jinja
