#include "shardwright/io/raw_tensor.h"

#include <algorithm>
#include <array>
#include <utility>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"

namespace shardwright::io {
namespace {

constexpr auto kElementTypes = std::to_array<ElementType>({
    {"F64", 8, "float64", "DoubleStorage"},
    {"F32", 4, "float32", "FloatStorage"},
    {"BF16", 2, "bfloat16", "BFloat16Storage"},
    {"F16", 2, "float16", "HalfStorage"},
    {"F8_E4M3", 1, "float8_e4m3fn", ""},
    {"F8_E5M2", 1, "float8_e5m2", ""},
    {"F8_E8M0", 1, "float8_e8m0fnu", ""},
    {"C64", 8, "complex64", "ComplexFloatStorage"},
    {"I64", 8, "int64", "LongStorage"},
    {"I32", 4, "int32", "IntStorage"},
    {"I16", 2, "int16", "ShortStorage"},
    {"I8", 1, "int8", "CharStorage"},
    {"U64", 8, "uint64", ""},
    {"U32", 4, "uint32", ""},
    {"U16", 2, "uint16", ""},
    {"U8", 1, "uint8", "ByteStorage"},
    {"BOOL", 1, "bool", "BoolStorage"},
});

// The byte of the file at which a strided tensor has its element `index`.
int64_t PlaceOf(const RawTensor& tensor, int64_t index) {
  int64_t place = 0;
  for (int64_t axis = std::ssize(tensor.shape) - 1; axis >= 0; --axis) {
    place += index % tensor.shape[axis] * tensor.strides[axis];
    index /= tensor.shape[axis];
  }
  return tensor.start + (place * tensor.type.bytes);
}

// Elements that touch in the file. In the result they begin at `first`.
struct StridedRun {
  int64_t start = 0;  // These two are bytes of the file.
  int64_t end = 0;
  int64_t first = 0;
};

// Splits elements into runs along an axis of `length` elements, which are
// `step` apart in row-major order.
std::vector<StridedRun> FindRuns(const RawTensor& tensor, int64_t offset,
                                 int64_t count, int64_t length, int64_t step) {
  std::vector<StridedRun> runs;
  for (int64_t i = 0; i < count;) {
    const int64_t along = (offset + i) / step % length;
    if (along > 0 && i >= step) {
      // Earlier runs have all the elements until the axis starts again.
      i = RoundUp(offset + i, step * length) - offset;
      continue;
    }
    const int64_t start = PlaceOf(tensor, offset + i);
    const int64_t elements = std::min(length - along, CeilDiv(count - i, step));
    runs.push_back({start, start + (elements * tensor.type.bytes), i++});
  }
  return runs;
}

// The first of `runs` that are best read at once, since copying a small gap
// costs less than another read.
std::span<const StridedRun> NearbyRuns(std::span<const StridedRun> runs) {
  constexpr int64_t kMaxGap = 16 << 10;
  constexpr int64_t kMaxBytes = 256 << 10;
  size_t count = 1;
  for (; count < runs.size(); ++count) {
    const int64_t gap = runs[count].start - runs[count - 1].end;
    if (gap < 0 || gap > kMaxGap || runs[count].end - runs[0].start > kMaxBytes)
      break;
  }
  return runs.first(count);
}

absl::Status ReadStrided(const RawTensor& tensor, int64_t offset,
                         std::span<std::byte> bytes) {
  const std::vector<int64_t> dense = DenseStrides(tensor.shape);
  int64_t length = 1;
  int64_t step = 1;
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    if (tensor.strides[axis] != 1 || tensor.shape[axis] <= length) continue;
    length = tensor.shape[axis];
    step = dense[axis];
  }
  const int64_t size = tensor.type.bytes;
  const std::vector<StridedRun> runs =
      FindRuns(tensor, offset, std::ssize(bytes) / size, length, step);
  std::vector<std::byte> window;
  for (std::span<const StridedRun> rest = runs; !rest.empty();) {
    const std::span<const StridedRun> near = NearbyRuns(rest);
    rest = rest.subspan(near.size());
    window.resize(near.back().end - near[0].start);
    SW_RETURN_IF_ERROR(tensor.file.Read(near[0].start, window));
    for (const auto& [start, end, first] : near) {
      const std::byte* from = &window[start - near[0].start];
      std::byte* to = &bytes[first * size];
      for (int64_t byte = 0; byte < size; ++byte) {
        for (int64_t at = 0; at < end - start; at += size)
          to[(at * step) + byte] = from[at + byte];
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<DType> ElementType::AsFloat() const {
  for (const DType type : kDTypes) {
    if (IsFloat(type) && name == TraitsOf(type).safetensors_name) return type;
  }
  return std::nullopt;
}

std::span<const ElementType> ElementTypes() { return kElementTypes; }

ElementType ElementTypeOf(DType type) {
  return *std::ranges::find(kElementTypes,
                            std::string_view(TraitsOf(type).safetensors_name),
                            &ElementType::name);
}

absl::Status RawTensor::Read(int64_t offset, std::span<std::byte> bytes) const {
  const int64_t count = std::ssize(bytes) / type.bytes;
  if (offset < 0 || count > Elements(shape) - offset) {
    return Internal(file.path(), ": cannot read ", count, " elements at ",
                    offset, " of shape ", ToString(shape));
  }
  return strides.empty() ? file.Read(start + (offset * type.bytes), bytes)
                         : ReadStrided(*this, offset, bytes);
}

RawTensor RawTensor::Transposed() const {
  RawTensor other = *this;
  if (strides.empty()) other.strides = DenseStrides(shape);
  const size_t last = shape.size() - 1;
  std::swap(other.shape[last - 1], other.shape[last]);
  std::swap(other.strides[last - 1], other.strides[last]);
  return other;
}

std::vector<int64_t> DenseStrides(const Shape& shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (int64_t axis = std::ssize(shape) - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

}  // namespace shardwright::io
