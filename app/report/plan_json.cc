#include "shardwright/app/report/plan_json.h"

#include "nlohmann/json.hpp"
#include "shardwright/app/report/plan_terms.h"

namespace shardwright::report {
namespace {

using Json = nlohmann::ordered_json;

Json ToJson(const PlanSummary::Memory& memory) {
  Json json;
  for (const Category& category : kCategories) {
    json[category.key] = memory.*category.bytes;
  }
  return json;
}

Json ToJson(const PerTier<int64_t>& counts) {
  Json json;
  for (const Tier tier : kTiers) json[Name(tier)] = counts[tier];
  return json;
}

Json ToJson(const PlanSummary::Block& block) {
  return {{"name", block.name},
          {"parameters", block.parameters},
          {"sharded", block.sharded},
          {"gathered_once", block.gathered_once},
          {"reduced_once", block.reduced_once},
          {"recompute", block.recompute},
          {"weights", ToJson(block.weights)},
          {"optimizer", ToJson(block.optimizer)},
          {"gradients", ToJson(block.gradients)},
          {"updated_on_host", block.updated_on_host},
          {"offloads_activations", block.offloads_activations}};
}

Json MeshToJson(const Mesh& mesh) {
  Json json;
  for (const MeshAxis axis : kMeshAxes)
    json[std::string(Name(axis))] = mesh.Degree(axis);
  return json;
}

}  // namespace

Json PlanToJson(const PlanSummary& plan) {
  const EngineOptions& options = plan.options;
  Json json = {{"parameters", plan.parameters},
               {"device_bytes", plan.device_bytes},
               {"host_bytes", plan.host_bytes},
               {"disk_bytes", plan.disk_bytes},
               {"min_device_bytes", plan.min_device_bytes},
               {"budget_bytes", options.memory.device.value_or(0)},
               {"host_budget_bytes", plan.budget.host},
               {"disk_budget_bytes",
                plan.budget.disk < 0 ? Json() : Json(plan.budget.disk)}};
  json.update(TrafficToJson(plan.gathered_bytes, plan.reduced_bytes,
                            plan.exchanged_bytes, plan.moved));
  json.update(Json{{"step_seconds", plan.step_seconds},
                   {"compute_seconds", plan.compute_seconds},
                   {"exposed_seconds", ExposedSeconds(plan)},
                   {"link_seconds", plan.link_seconds},
                   {"host_link_seconds", plan.host_link_seconds},
                   {"disk_seconds", plan.disk_seconds},
                   {"machine", plan.machine},
                   {"device", Name(options.device.value_or(DeviceKind::kCpu))},
                   {"ranks", options.ranks.value_or(1)},
                   {"precision", PrecisionOf(options)},
                   {"pipeline", options.compile.pipeline},
                   {"micro_batch", options.batch.micro.value_or(1)},
                   {"micro_steps", plan.micro_steps},
                   {"slices", plan.slices},
                   {"memory", ToJson(plan.memory)},
                   {"host_memory", ToJson(plan.host_memory)},
                   {"disk_memory", ToJson(plan.disk_memory)}});
  json["parallel"] = MeshToJson(plan.order.mesh());
  json["axis_bytes"] = plan.axis_bytes;
  json["next_best"] = Json::array();
  for (const auto& [mesh, seconds, simulated] : plan.next_best) {
    json["next_best"].push_back({{"parallel", MeshToJson(mesh)},
                                 {"step_seconds", seconds},
                                 {"simulated", simulated}});
  }
  if (const PlanSummary::Muon& muon = plan.muon; muon.matrices > 0) {
    json["muon"] = {{"matrices", muon.matrices},
                    {"parameters", muon.parameters},
                    {"rounds", muon.rounds},
                    {"seconds", muon.seconds},
                    {"balance", muon.balance}};
  }
  json["kernels"] = Json::array();
  for (const PlanSummary::KernelTime& time : plan.kernels) {
    json["kernels"].push_back({{"op", time.op},
                               {"kernel", time.kernel},
                               {"tensor_cores", time.tensor_cores},
                               {"seconds", time.seconds},
                               {"workspace_bytes", time.workspace_bytes}});
  }
  for (const PlanSummary::Block& block : plan.blocks) {
    json["blocks"].push_back(ToJson(block));
  }
  for (const auto& [pass, seconds] : plan.pass_seconds) {
    json["pass_seconds"][pass] = seconds;
  }
  return json;
}

Json TrafficToJson(int64_t gathered_bytes, int64_t reduced_bytes,
                   int64_t exchanged_bytes, const TierTraffic& moved) {
  return {{"gathered_bytes", gathered_bytes},
          {"reduced_bytes", reduced_bytes},
          {"exchanged_bytes", exchanged_bytes},
          {"uploaded_bytes", moved.uploaded_bytes},
          {"downloaded_bytes", moved.downloaded_bytes},
          {"read_bytes", moved.read_bytes},
          {"written_bytes", moved.written_bytes}};
}

std::string JsonText(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/false,
                   Json::error_handler_t::replace) +
         "\n";
}

}  // namespace shardwright::report
