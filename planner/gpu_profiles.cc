// The rates are estimates: a card's data sheet, times the share of that which
// large matmuls and copies usually reach. fp32 is without tensor cores, as TF32
// is not fp32.

#include "shardwright/planner/gpu_profiles.h"

#include <array>
#include <cstdint>

namespace shardwright {
namespace {

// What a card is usually installed in.
struct HostNode {
  int gpus;
  int64_t host_gigabytes;
  Link inside_node;
  Link between_nodes;  // Its latency is an assumption.
  double host_rate;
  double disk_rate;
  double host_memory_rate;
};

// Eight GPUs on NVLink, with a network card for each.
constexpr HostNode kAmpereServer = {8,    1000, {25e-6, 230e9}, {60e-6, 200e9},
                                    24e9, 6e9,  150e9};
constexpr HostNode kHopperServer = {8,    2000, {23e-6, 400e9}, {60e-6, 400e9},
                                    50e9, 6e9,  200e9};
constexpr HostNode kBlackwellServer = {
    8, 2000, {23e-6, 750e9}, {60e-6, 400e9}, 50e9, 6e9, 200e9};
// GPUs on PCIe. In a desktop, collectives pass through the host's memory.
constexpr HostNode kPcieServer = {4,    384, {30e-6, 18e9}, {80e-6, 12e9},
                                  24e9, 3e9, 100e9};
constexpr HostNode kPcie4Desktop = {1,    64,  {40e-6, 10e9}, {200e-6, 1e9},
                                    24e9, 3e9, 50e9};
constexpr HostNode kPcie5Desktop = {1,    64,  {40e-6, 18e9}, {200e-6, 1e9},
                                    50e9, 3e9, 60e9};

struct Card {
  std::string_view name;
  std::string_view in_driver;  // Part of the name that the driver gives.
  int architecture;
  int64_t gigabytes;
  double fp32_flops;
  double bf16_flops;
  double memory_rate;
  HostNode node;
};

constexpr auto kCards = std::to_array<Card>({
    {"a100", "A100", 80, 80, 17e12, 260e12, 1.8e12, kAmpereServer},
    {"h100", "H100", 90, 80, 51e12, 790e12, 3.0e12, kHopperServer},
    {"h200", "H200", 90, 141, 51e12, 790e12, 4.3e12, kHopperServer},
    {"b200", "B200", 100, 180, 60e12, 1500e12, 6.8e12, kBlackwellServer},
    {"l40s", "L40S", 89, 48, 45e12, 220e12, 0.72e12, kPcieServer},
    {"rtx4090", "RTX 4090", 89, 24, 52e12, 155e12, 0.92e12, kPcie4Desktop},
    {"rtx5090", "RTX 5090", 120, 32, 65e12, 200e12, 1.55e12, kPcie5Desktop},
});

MachineProfile ProfileOf(const Card& card) {
  constexpr int64_t kGigabyte = 1'000'000'000;
  const HostNode& node = card.node;
  return {.name = std::string(card.name),
          .device = DeviceKind::kCuda,
          .processors = node.gpus,
          .device_bytes = card.gigabytes * kGigabyte,
          .host_bytes = node.host_gigabytes * kGigabyte,
          // For the context, and as much again for NCCL.
          .reserved_bytes = int64_t{node.gpus > 1 ? 2 : 1} << 30,
          .fp32_flops = card.fp32_flops,
          .bf16_flops = card.bf16_flops,
          .memory_rate = card.memory_rate,
          .launch_seconds = 3e-6,
          .inside_node = node.inside_node,
          .between_nodes = node.between_nodes,
          .host_rate = node.host_rate,
          .disk_rate = node.disk_rate,
          .host_memory_rate = node.host_memory_rate,
          .architecture = card.architecture};
}

std::string_view MostSimilarCard(int architecture) {
  if (architecture == 80) return "a100";
  if (architecture < 90) return "rtx4090";
  if (architecture < 100) return "h100";
  return architecture < 110 ? "b200" : "rtx5090";
}

}  // namespace

std::vector<std::string> GpuProfileNames() {
  std::vector<std::string> names;
  names.reserve(kCards.size());
  for (const Card& card : kCards) names.emplace_back(card.name);
  return names;
}

std::optional<MachineProfile> FindGpuProfile(std::string_view name) {
  for (const Card& card : kCards) {
    if (card.name == name) return ProfileOf(card);
  }
  return std::nullopt;
}

CardProfile ProfileOfCard(std::string_view card, int architecture) {
  for (const Card& known : kCards) {
    if (known.architecture == architecture &&
        card.find(known.in_driver) != std::string_view::npos) {
      return {ProfileOf(known), /*is_own=*/true};
    }
  }
  return {*FindGpuProfile(MostSimilarCard(architecture))};
}

MachineProfile H100Profile() { return *FindGpuProfile("h100"); }

}  // namespace shardwright
