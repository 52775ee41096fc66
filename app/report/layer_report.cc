#include "shardwright/app/report/layer_report.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "shardwright/app/report/format.h"
#include "shardwright/base/text.h"

namespace shardwright::report {
namespace {

using Block = PlanSummary::Block;
using Blocks = std::span<const Block>;
using Counts = PerTier<int64_t>;

int64_t Offloaded(const Counts& counts) { return counts.host + counts.disk; }
int64_t Total(const Counts& counts) {
  return counts.device + Offloaded(counts);
}

auto DecisionsOf(const Block& b) {
  return std::tie(b.parameters, b.sharded, b.gathered_once, b.reduced_once,
                  b.recompute);
}

// Activations are left out: offloaded layers are spread among the others, and
// would break up every run.
auto PlacementOf(const Block& b) {
  return std::tie(b.parameters, b.weights, b.optimizer, b.gradients,
                  b.updated_on_host);
}

// The runs of neighbours that have the same `key`.
template <typename Key>
std::vector<Blocks> Runs(Blocks blocks, Key key) {
  std::vector<Blocks> runs;
  while (!blocks.empty()) {
    const auto end = std::ranges::find_if(
        blocks, [&](const Block& b) { return key(b) != key(blocks.front()); });
    runs.emplace_back(blocks.begin(), end);
    blocks = {end, blocks.end()};
  }
  return runs;
}

// Returns a name such as "model.layers.3 to 17".
std::string NameOfRun(Blocks run) {
  std::string first =
      run.front().name.empty() ? "(outside blocks)" : run.front().name;
  if (run.size() == 1) return first;
  std::string_view last = run.back().name;
  const size_t stem = first.rfind('.') + 1;
  if (last.starts_with(first.substr(0, stem))) last.remove_prefix(stem);
  return absl::StrCat(first, " to ", last);
}

// A line for each tier that has a share: "host", or "40% device" and "60%
// host".
std::string Cell(const Counts& counts) {
  const int64_t total = Total(counts);
  if (total == 0) return "none";
  std::vector<std::string> lines;
  for (const Tier tier : kTiers) {
    if (counts[tier] == total) return std::string(Name(tier));
    if (counts[tier] == 0) continue;
    lines.push_back(
        absl::StrCat(FormatShare(counts[tier], total), " ", Name(tier)));
  }
  return absl::StrJoin(lines, "\n");
}

// `widths` are those of the columns after the names.
std::string ToText(const Table& table, const std::array<int, 5>& widths) {
  std::string text;
  for (const std::vector<std::string>& row : table) {
    const std::string label = (text.empty() ? "" : "  ") + row[0];
    for (size_t i = 0; i < kTiers.size(); ++i) {
      std::string line = absl::StrFormat("%-28s", i == 0 ? label : "");
      for (size_t column = 0; column < widths.size(); ++column) {
        const std::vector<std::string> cell =
            absl::StrSplit(row[column + 1], '\n');
        absl::StrAppendFormat(&line, "%*s", widths[column],
                              i < cell.size() ? cell[i] : "");
      }
      line.erase(line.find_last_not_of(' ') + 1);
      if (!line.empty()) absl::StrAppend(&text, line, "\n");
    }
  }
  return text;
}

// Returns text such as "weights" or "40% of weights".
std::string PartOf(std::string_view name, int64_t part, int64_t whole) {
  if (part == whole) return std::string(name);
  return absl::StrCat(FormatShare(part, whole), " of ", name);
}

}  // namespace

bool Offloads(Blocks blocks) { return !DescribeOffload(blocks).empty(); }

Table DecisionRows(Blocks blocks) {
  Table table = {{"Decisions by layer", "size", "sharded", "gathered once",
                  "reduced once", "recompute"}};
  for (const Blocks run : Runs(blocks, DecisionsOf)) {
    const Block& block = run.front();
    const auto share = [&](int64_t part) {
      return FormatShare(part, block.parameters);
    };
    table.push_back({NameOfRun(run),
                     FormatCount(static_cast<double>(block.parameters)),
                     share(block.sharded), share(block.gathered_once),
                     share(block.reduced_once), block.recompute});
  }
  return table;
}

Table PlacementRows(Blocks blocks) {
  Table table = {{"Placement by layer", "weights", "optimizer", "gradients",
                  "activations", "update"}};
  for (const Blocks run : Runs(blocks, PlacementOf)) {
    const Block& block = run.front();
    Counts activations;
    for (const Block& b : run) {
      ++activations[b.offloads_activations ? Tier::kHost : Tier::kDevice];
    }
    const Counts update = {
        .device = Total(block.optimizer) - block.updated_on_host,
        .host = block.updated_on_host};
    table.push_back({NameOfRun(run), Cell(block.weights), Cell(block.optimizer),
                     Cell(block.gradients), Cell(activations), Cell(update)});
  }
  return table;
}

std::string DecisionTable(Blocks blocks) {
  return ToText(DecisionRows(blocks), {8, 9, 15, 14, 11});
}

std::string PlacementTable(Blocks blocks) {
  return ToText(PlacementRows(blocks), {13, 13, 13, 13, 13});
}

std::string DescribeOffload(Blocks blocks) {
  int64_t trained = 0;
  int64_t updated_on_host = 0;
  for (const Block& block : blocks) {
    trained += Total(block.optimizer);
    updated_on_host += block.updated_on_host;
  }
  std::vector<std::string> parts;
  for (const auto& [name, counts] : {std::pair("weights", &Block::weights),
                                     {"optimizer state", &Block::optimizer},
                                     {"gradients", &Block::gradients}}) {
    int64_t offloaded = 0;
    int64_t total = 0;
    for (const Block& block : blocks) {
      offloaded += Offloaded(block.*counts);
      total += Total(block.*counts);
    }
    if (offloaded > 0) parts.push_back(PartOf(name, offloaded, total));
  }
  if (const int64_t layers =
          std::ranges::count_if(blocks, &Block::offloads_activations);
      layers > 0) {
    parts.push_back("activations of " + Plural(layers, "layer"));
  }
  if (updated_on_host > 0)
    parts.push_back(PartOf("the update", updated_on_host, trained));
  return absl::StrJoin(parts, ", ");
}

}  // namespace shardwright::report
