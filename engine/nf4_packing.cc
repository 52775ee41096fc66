#include "shardwright/engine/nf4_packing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "shardwright/base/status.h"
#include "shardwright/platform/host.h"
#include "shardwright/runtime/cpu/thread_pool.h"

namespace shardwright::nf4 {
namespace {

constexpr int64_t kGroupElements = kGroupBlocks * kBlockElements;
// What a thread reads at once. It stays in the core's cache.
constexpr int64_t kTaskElements = 2 * kGroupElements;
// Keeps the reciprocal of a block of zeros finite.
constexpr float kLeastScale = 1e-38F;

using Block = std::span<float, kBlockElements>;

// A value takes the level above each midpoint that it exceeds, so a tie goes to
// the lower level.
template <size_t N>
constexpr std::array<float, N - 1> Midpoints(
    const std::array<float, N>& levels) {
  std::array<float, N - 1> midpoints = {};
  for (size_t i = 0; i + 1 < N; ++i)
    midpoints[i] = (levels[i] + levels[i + 1]) / 2;
  return midpoints;
}

// The bits of magnitudes are ordered as the magnitudes are, with NaN on top.
float LargestMagnitude(Block values) {
  int32_t largest = 0;
  for (const float value : values)
    largest = std::max(largest, std::bit_cast<int32_t>(value) & INT32_MAX);
  return std::bit_cast<float>(largest);
}

// Writes a block's codes, and returns its scale. The block has `count` weights,
// and then zeros.
float PackBlock(Block values, int64_t count, uint8_t* codes) {
  const float scale = LargestMagnitude(values);
  const float divisor = std::max(scale, kLeastScale);
  // The two ways can round differently, and bitsandbytes uses them so.
  if (count < kBlockElements) {
    for (float& value : values) value /= divisor;
  } else {
    for (float& value : values) value *= 1 / divisor;
  }
  static constexpr std::array kMidpoints = Midpoints(kLevels);
  std::array<int32_t, kBlockElements> levels = {};
  for (const float midpoint : kMidpoints) {
    for (int i = 0; i < kBlockElements; ++i)
      levels[i] += values[i] > midpoint ? 1 : 0;
  }
  for (size_t i = 0; i < levels.size(); i += 2)
    codes[i / 2] = static_cast<uint8_t>((levels[i] << 4) | levels[i + 1]);
  return scale;
}

// `value` is within [-1, 1]. As in bitsandbytes' CPU kernel, it first goes to
// the nearest of 65,536 evenly spaced numbers.
uint8_t ScaleCode(float value) {
  constexpr float kSteps = 65535;
  static const std::array midpoints = Midpoints(ScaleLevels());
  const float step = std::floor(((value + 1) / 2 * kSteps) + 0.5F);
  return static_cast<uint8_t>(
      std::ranges::lower_bound(midpoints, (2 * step / kSteps) - 1) -
      midpoints.begin());
}

void PackScales(std::span<float> scales, Layout layout,
                std::span<float> words) {
  const auto mean =
      static_cast<float>(std::accumulate(scales.begin(), scales.end(), 0.0) /
                         static_cast<double>(scales.size()));
  words[layout.mean()] = mean;
  auto* codes = reinterpret_cast<uint8_t*>(&words[layout.scales()]);
  for (int64_t first = 0; first < layout.blocks(); first += kGroupBlocks) {
    const std::span<float> group =
        scales.subspan(first, std::min(kGroupBlocks, layout.blocks() - first));
    float spread = 0;
    for (float& scale : group) {
      scale -= mean;
      spread = std::max(spread, std::abs(scale));
    }
    words[layout.spreads() + (first / kGroupBlocks)] = spread;
    // With no spread any code would do, and bitsandbytes leaves zeros.
    if (spread == 0) continue;
    const float reciprocal = 1 / std::max(spread, kLeastScale);
    for (int64_t i = 0; i < std::ssize(group); ++i)
      codes[first + i] = ScaleCode(group[i] * reciprocal);
  }
}

// Packs elements in the order in which `read` gives them.
absl::StatusOr<std::vector<float>> PackInOrder(Layout layout,
                                               const Reader& read) {
  static const int cores = ReadHostLimits().cores;
  const int64_t tasks = CeilDiv(layout.elements, kTaskElements);
  cpu::ThreadPool pool(static_cast<int>(std::min<int64_t>(tasks, cores)));
  std::vector<float> words(layout.words());
  auto* codes = reinterpret_cast<uint8_t*>(words.data());
  std::vector<float> scales(layout.blocks());
  std::vector<std::vector<float>> pieces(pool.threads());
  std::vector<absl::Status> statuses(pool.threads());
  pool.Run(tasks, [&](int64_t task, int thread) {
    if (!statuses[thread].ok()) return;
    const int64_t first = task * kTaskElements;
    const int64_t count = std::min(kTaskElements, layout.elements - first);
    std::vector<float>& piece = pieces[thread];
    piece.resize(count);
    statuses[thread] = read(first, piece);
    piece.resize(RoundUp(count, kBlockElements));
    for (int64_t i = 0; i < count; i += kBlockElements) {
      scales[(first + i) / kBlockElements] =
          PackBlock(Block(&piece[i], kBlockElements), count - i,
                    codes + ((first + i) / 2));
    }
  });
  for (const absl::Status& status : statuses) SW_RETURN_IF_ERROR(status);
  if (!std::ranges::all_of(scales, [](float x) { return std::isfinite(x); })) {
    return Invalid(
        "it has a value that is not finite, so it cannot be stored in NF4; "
        "check the weights");
  }
  PackScales(scales, layout, words);
  return words;
}

Reader ReaderOf(std::span<const float> all) {
  return [all](int64_t offset, std::span<float> values) {
    std::ranges::copy(all.subspan(offset, values.size()), values.begin());
    return absl::OkStatus();
  };
}

// Widens elements in the order in which they are packed.
absl::Status UnpackInOrder(Layout layout, const Reader& read, int64_t offset,
                           std::span<float> values) {
  // The groups that hold them are laid out like a matrix of their own.
  const int64_t group = offset / kGroupElements;
  const int64_t skipped = offset % kGroupElements;
  const Layout run{skipped + std::ssize(values)};
  std::vector<float> words(run.words());
  const auto fetch = [&](int64_t from, int64_t begin, int64_t end) {
    return read(from, std::span(words).subspan(begin, end - begin));
  };
  SW_RETURN_IF_ERROR(
      fetch(group * kGroupBlocks * kBlockWords, 0, run.scales()));
  SW_RETURN_IF_ERROR(
      fetch(layout.scales() + (group * kGroupBlocks / kWordBytes), run.scales(),
            run.spreads()));
  SW_RETURN_IF_ERROR(
      fetch(layout.spreads() + group, run.spreads(), run.mean()));
  SW_RETURN_IF_ERROR(fetch(layout.mean(), run.mean(), run.words()));

  const Parts parts = Parts::Of(words.data(), run);
  std::array<float, kBlockElements> block;
  for (int64_t i = skipped; i < run.elements;) {
    parts.Widen(i / kBlockElements, block.data());
    const int64_t within = i % kBlockElements;
    const int64_t count = std::min(kBlockElements - within, run.elements - i);
    std::copy_n(block.begin() + within, count, &values[i - skipped]);
    i += count;
  }
  return absl::OkStatus();
}

// Fills `values` with elements `offset` onwards of the transpose of a row-major
// matrix that has `rows` rows.
void ReadTranspose(std::span<const float> matrix, int64_t rows, int64_t offset,
                   std::span<float> values) {
  const int64_t columns = std::ssize(matrix) / rows;
  int64_t row = offset % rows;
  int64_t column = offset / rows;
  for (float& value : values) {
    value = matrix[(row * columns) + column];
    if (++row < rows) continue;
    row = 0;
    ++column;
  }
}

}  // namespace

absl::StatusOr<std::vector<float>> Pack(const Matrix& matrix,
                                        const Reader& elements) {
  if (!matrix.transposed) return PackInOrder(matrix.layout(), elements);
  std::vector<float> values(Elements(matrix.shape));
  const int64_t size = std::ssize(values);
  for (int64_t first = 0; first < size; first += kTaskElements) {
    SW_RETURN_IF_ERROR(
        elements(first, std::span(values).subspan(
                            first, std::min(kTaskElements, size - first))));
  }
  return Pack(matrix, values);
}

absl::StatusOr<std::vector<float>> Pack(const Matrix& matrix,
                                        std::span<const float> values) {
  if (std::ssize(values) != Elements(matrix.shape)) {
    return Invalid(values.size(), " values are not a matrix of shape ",
                   ToString(matrix.shape));
  }
  if (!matrix.transposed) return PackInOrder(matrix.layout(), ReaderOf(values));
  return PackInOrder(matrix.layout(), [&](int64_t offset, std::span<float> to) {
    ReadTranspose(values, matrix.shape[0], offset, to);
    return absl::OkStatus();
  });
}

absl::Status Unpack(const Matrix& matrix, const Reader& words, int64_t offset,
                    std::span<float> values) {
  if (values.empty()) return absl::OkStatus();
  if (!matrix.transposed)
    return UnpackInOrder(matrix.layout(), words, offset, values);
  // A row has an element in every part of the packed matrix.
  std::vector<float> transpose(Elements(matrix.shape));
  SW_RETURN_IF_ERROR(UnpackInOrder(matrix.layout(), words, 0, transpose));
  ReadTranspose(transpose, matrix.shape[1], offset, values);
  return absl::OkStatus();
}

absl::Status Round(const Matrix& matrix, std::span<float> values) {
  SW_ASSIGN_OR_RETURN(const std::vector<float> words, Pack(matrix, values));
  return Unpack(matrix, ReaderOf(words), 0, values);
}

}  // namespace shardwright::nf4
