#include "shardwright/io/torch_file.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "shardwright/base/status.h"
#include "shardwright/io/byte_reader.h"
#include "shardwright/io/json.h"
#include "shardwright/io/pickle.h"
#include "shardwright/io/zip.h"

namespace shardwright::io {
namespace {

using Kind = PickleValue::Kind;

// This is enough for 100,000 tensors.
constexpr int64_t kMaxPickleBytes = int64_t{16} << 20;

constexpr std::string_view kOrderedDict = "collections.OrderedDict";
constexpr std::string_view kUntypedStorage = "torch.storage.UntypedStorage";
constexpr std::string_view kRebuildParameter =
    "torch._utils._rebuild_parameter";
// Each takes a storage, an offset, a shape and strides. The third takes a dtype
// as its seventh argument.
constexpr auto kRebuildTensor = std::to_array<std::string_view>(
    {"torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2",
     "torch._utils._rebuild_tensor_v3"});

// The type whose `member` has the name that `global` has in the module torch.
std::optional<ElementType> TypeOfGlobal(
    std::string_view global, std::string_view ElementType::* member) {
  if (!absl::ConsumePrefix(&global, "torch.") || global.empty())
    return std::nullopt;
  const std::span<const ElementType> types = ElementTypes();
  const auto found = std::ranges::find(types, global, member);
  return found == types.end() ? std::nullopt : std::optional(*found);
}

std::optional<ElementType> TypeOfStorage(std::string_view global) {
  return TypeOfGlobal(global == kUntypedStorage ? "torch.ByteStorage" : global,
                      &ElementType::torch_storage);
}

absl::Status CheckGlobal(std::string_view global) {
  if (global == kOrderedDict || global == kRebuildParameter ||
      std::ranges::count(kRebuildTensor, global) > 0 || TypeOfStorage(global) ||
      TypeOfGlobal(global, &ElementType::torch_dtype)) {
    return absl::OkStatus();
  }
  return Invalid("its pickle names the global ", Show(global),
                 ", which plain tensors do not need, and nothing in a file is "
                 "ever run; if you trust the file, load it with PyTorch and "
                 "save its tensors as safetensors");
}

// A tensor as the pickle describes it.
struct StorageView {
  std::string_view name;
  std::string_view key;  // Of the storage.
  ElementType storage_type;
  ElementType type;
  int64_t offset = 0;
  Shape shape;
  std::vector<int64_t> strides;
};

std::optional<std::vector<int64_t>> AsSizes(const PickleValue& list) {
  if (list.kind != Kind::kSequence || list.items.size() > kMaxRank)
    return std::nullopt;
  std::vector<int64_t> sizes;
  for (const PickleValue* item : list.items) {
    if (item->kind != Kind::kInteger || item->integer < 0) return std::nullopt;
    sizes.push_back(item->integer);
  }
  return sizes;
}

// A reference is ("storage", class, key, device, elements). The old form adds
// None, or before PyTorch 0.4.1 the range of a view.
absl::Status ReadStorageReference(const PickleValue& storage,
                                  StorageView& view) {
  constexpr size_t kMaxKeyBytes = 64;
  const std::vector<const PickleValue*>& fields = storage.items;
  if (storage.kind != Kind::kPersistent || fields.size() < 5 ||
      fields[0]->text != "storage" || !TypeOfStorage(fields[1]->text) ||
      fields[2]->text.size() > kMaxKeyBytes ||
      (fields.size() > 5 && fields[5]->kind != Kind::kNone)) {
    return Invalid("it has no storage of a kind that can be read");
  }
  view.type = view.storage_type = *TypeOfStorage(fields[1]->text);
  view.key = fields[2]->text;
  return absl::OkStatus();
}

absl::Status ReadView(const PickleValue& value, StorageView& view) {
  const bool is_parameter =
      value.text == kRebuildParameter && !value.items.empty();
  const PickleValue& call = is_parameter ? *value.items[0] : value;
  const std::vector<const PickleValue*>& arguments = call.items;
  const bool is_typed = call.text == kRebuildTensor.back();
  if (call.kind != Kind::kCall ||
      std::ranges::count(kRebuildTensor, call.text) == 0 ||
      arguments.size() < (is_typed ? 7 : 4)) {
    return Invalid("it is no tensor; save the model's state_dict() alone");
  }
  SW_RETURN_IF_ERROR(ReadStorageReference(*arguments[0], view));
  const std::optional<ElementType> type =
      is_typed ? TypeOfGlobal(arguments[6]->text, &ElementType::torch_dtype)
               : view.type;
  const auto shape = AsSizes(*arguments[2]);
  const auto strides = AsSizes(*arguments[3]);
  if (!type || arguments[1]->kind != Kind::kInteger || !shape || !strides ||
      shape->size() != strides->size()) {
    return Invalid("its dtype, offset, shape or strides are malformed");
  }
  if (arguments.size() > (is_typed ? 7 : 6) &&
      !arguments.back()->entries.empty()) {
    return Invalid("it is a negated or conjugated view; save a clone() of it");
  }
  view.type = *type;
  view.offset = arguments[1]->integer;
  view.shape = *shape;
  view.strides = *strides;
  return CheckShape(view.shape);
}

absl::StatusOr<std::vector<StorageView>> ReadViews(const PickleValue& dict) {
  std::vector<const PickleValue*> entries = dict.entries;
  const bool is_ordered = dict.kind == Kind::kCall && dict.text == kOrderedDict;
  // Python 2 gives an OrderedDict its items as a list of pairs.
  if (is_ordered && !dict.items.empty()) {
    for (const PickleValue* pair : dict.items[0]->items) {
      if (pair->items.size() != 2) return Invalid("its dict is malformed");
      entries.insert(entries.end(), pair->items.begin(), pair->items.end());
    }
  }
  if ((dict.kind != Kind::kDict && !is_ordered) || entries.empty()) {
    return Invalid(
        "it holds no dict of tensors; save the model's state_dict()");
  }
  std::vector<StorageView> views;
  for (size_t i = 0; i < entries.size(); i += 2) {
    if (entries[i]->kind != Kind::kText)
      return Invalid("a key of its dict is no string");
    StorageView& view = views.emplace_back();
    view.name = entries[i]->text;
    if (const absl::Status read = ReadView(*entries[i + 1], view); !read.ok())
      return WithContext(read, "entry " + Show(view.name));
  }
  return views;
}

// Whether a storage of `room` elements has all those of the view. A view that
// repeats elements may not be the larger, so no tensor outgrows its file.
bool FitsStorage(const StorageView& view, int64_t room) {
  if (view.offset < 0 || Elements(view.shape) > room) return false;
  int64_t spare = room - 1 - view.offset;
  for (size_t axis = 0; axis < view.shape.size() && spare >= 0; ++axis) {
    const int64_t steps = view.shape[axis] - 1;
    if (steps > 0 && view.strides[axis] > spare / steps) return false;
    spare -= steps * view.strides[axis];
  }
  return spare >= 0;
}

// The stride of an axis of one element is arbitrary.
bool IsDense(const StorageView& view) {
  const std::vector<int64_t> dense = DenseStrides(view.shape);
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] != dense[axis]) return false;
  }
  return true;
}

// Each of `storages` is named by `prefix` and its key.
absl::StatusOr<RawTensors> PlaceViews(const InputFile& file,
                                      std::span<const StorageView> views,
                                      const ByteRanges& storages,
                                      std::string_view prefix) {
  RawTensors tensors;
  for (const StorageView& view : views) {
    const auto storage = storages.find(absl::StrCat(prefix, view.key));
    if (storage == storages.end() ||
        !FitsStorage(view, storage->second.size / view.type.bytes)) {
      return Invalid("tensor ", Show(view.name), " of shape ",
                     ToString(view.shape), " does not fit in its storage");
    }
    RawTensor tensor{file,
                     storage->second.start + (view.offset * view.type.bytes),
                     view.type, view.shape};
    if (!IsDense(view)) tensor.strides = view.strides;
    if (!tensors.emplace(view.name, std::move(tensor)).second)
      return Invalid("tensor ", Show(view.name), " appears twice");
  }
  return tensors;
}

absl::Status RefuseBigEndian() {
  return Invalid(
      "it is from a big-endian machine; load it with PyTorch, and save it "
      "again on this one");
}

absl::StatusOr<RawTensors> OpenArchive(const InputFile& file) {
  SW_ASSIGN_OR_RETURN(const ByteRanges members, ListZipMembers(file));
  // All members lie in one folder, which has the file's first name.
  const std::string first = members.empty() ? "" : members.begin()->first;
  const std::string folder = first.substr(0, first.find('/') + 1);
  const auto read = [&](const char* name) -> absl::StatusOr<std::string> {
    const auto member = members.find(folder + name);
    if (member == members.end()) return "";
    return file.ReadUpTo(member->second.start,
                         std::min(member->second.size, kMaxPickleBytes));
  };
  SW_ASSIGN_OR_RETURN(const std::string order, read("byteorder"));
  if (order == "big") return RefuseBigEndian();
  SW_ASSIGN_OR_RETURN(const std::string bytes, read("data.pkl"));
  if (bytes.empty()) {
    return Invalid(
        "the zip archive has no data.pkl, so torch.save did not write it");
  }
  ByteReader reader(bytes);
  SW_ASSIGN_OR_RETURN(const Pickle pickle, ReadPickle(reader, CheckGlobal));
  SW_ASSIGN_OR_RETURN(const auto views, ReadViews(*pickle.root));
  return PlaceViews(file, views, members, folder + "data/");
}

// From `start` on, each storage of `keys` is its number of elements as 8 bytes,
// and then those. Only the tensors say how large an element is.
absl::StatusOr<ByteRanges> FindLegacyStorages(
    const InputFile& file, int64_t start, const PickleValue& keys,
    std::span<const StorageView> views) {
  std::map<std::string_view, int64_t> element_bytes;
  for (const StorageView& view : views)
    element_bytes[view.key] = view.storage_type.bytes;
  ByteRanges storages;
  for (const PickleValue* key : keys.items) {
    const auto size = element_bytes.find(key->text);
    if (size == element_bytes.end())
      return Invalid("storage ", Show(key->text), " belongs to no tensor");
    SW_ASSIGN_OR_RETURN(const std::string header, file.ReadUpTo(start, 8));
    const uint64_t elements = ByteReader(header).Unsigned(8);
    start += 8;
    if (start > file.size() ||
        std::cmp_greater(elements, (file.size() - start) / size->second)) {
      return Invalid("the file is truncated; download it again");
    }
    const int64_t bytes = static_cast<int64_t>(elements) * size->second;
    storages[key->text] = {start, bytes};
    start += bytes;
  }
  return storages;
}

bool SaysBigEndian(const PickleValue& machine) {
  for (size_t i = 0; i < machine.entries.size(); i += 2) {
    if (machine.entries[i]->text == "little_endian")
      return machine.entries[i + 1]->integer == 0;
  }
  return false;
}

// The pickles are a magic number, a version, a description of the machine, the
// saved object, and the keys of its storages.
absl::StatusOr<RawTensors> OpenLegacy(const InputFile& file) {
  constexpr std::string_view kMagic =
      "\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
  SW_ASSIGN_OR_RETURN(const std::string bytes,
                      file.ReadUpTo(0, kMaxPickleBytes));
  absl::Status foreign = Invalid("torch.save did not write this file");
  if (!bytes.starts_with('\x80')) return foreign;
  ByteReader reader(bytes);
  SW_ASSIGN_OR_RETURN(const Pickle magic, ReadPickle(reader, CheckGlobal));
  if (magic.root->text != kMagic) return foreign;
  SW_RETURN_IF_ERROR(ReadPickle(reader, CheckGlobal).status());
  SW_ASSIGN_OR_RETURN(const Pickle machine, ReadPickle(reader, CheckGlobal));
  if (SaysBigEndian(*machine.root)) return RefuseBigEndian();
  SW_ASSIGN_OR_RETURN(const Pickle object, ReadPickle(reader, CheckGlobal));
  SW_ASSIGN_OR_RETURN(const Pickle keys, ReadPickle(reader, CheckGlobal));
  SW_ASSIGN_OR_RETURN(const auto views, ReadViews(*object.root));
  SW_ASSIGN_OR_RETURN(
      const ByteRanges storages,
      FindLegacyStorages(file, std::ssize(bytes) - std::ssize(reader.rest()),
                         *keys.root, views));
  return PlaceViews(file, views, storages, "");
}

}  // namespace

absl::StatusOr<RawTensors> OpenTorchFile(const std::string& path) {
  SW_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  SW_ASSIGN_OR_RETURN(const std::string start,
                      file.ReadUpTo(0, kZipSignature.size()));
  absl::StatusOr<RawTensors> tensors =
      start == kZipSignature ? OpenArchive(file) : OpenLegacy(file);
  if (!absl::IsInvalidArgument(tensors.status())) return tensors;
  return WithContext(tensors.status(), path);
}

}  // namespace shardwright::io
