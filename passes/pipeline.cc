#include "shardwright/passes/pipeline.h"

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/ir/verifier.h"
#include "shardwright/passes/stages.h"

namespace shardwright {

namespace {

enum class Verify : uint8_t { kNever, kIfChanged, kAlways };

absl::Status RunPass(const Pass& pass, Graph& graph, const PassContext& context,
                     const Pipeline::RunOptions& options, Verify verify) {
  using Clock = std::chrono::steady_clock;
  const std::string label = absl::StrCat("pass '", pass.name, "'");
  if (!pass.run) return Invalid(label, " has no function");
  const Clock::time_point start = Clock::now();
  const AttributeErrors errors;
  const absl::StatusOr<bool> changed = pass.run(graph, context);
  SW_RETURN_IF_ERROR(WithContext(errors.status(), label));
  SW_RETURN_IF_ERROR(WithContext(changed.status(), label));
  if (options.times != nullptr) {
    options.times->push_back(
        {pass.name,
         std::chrono::duration<double>(Clock::now() - start).count()});
  }
  if (options.observer) SW_RETURN_IF_ERROR(options.observer(pass.name, graph));
  if (verify == Verify::kNever || (verify == Verify::kIfChanged && !*changed))
    return absl::OkStatus();
  return WithContext(VerifyGraph(graph), label + " broke the graph");
}

}  // namespace

Pipeline Pipeline::BuiltIn(std::vector<Stage> stages, std::string planner) {
  Pipeline pipeline({});
  pipeline.stages_ = std::move(stages);
  pipeline.planner_ = std::move(planner);
  pipeline.built_in_ = true;
  return pipeline;
}

Pipeline Pipeline::Default() {
  return BuiltIn(DefaultStages(), std::string(kDefaultPlanner));
}

std::vector<Pass> Pipeline::passes() const {
  std::vector<Pass> all;
  for (const Stage& stage : stages_)
    all.insert(all.end(), stage.passes.begin(), stage.passes.end());
  return all;
}

absl::Status Pipeline::Splice(std::string_view name, int offset, int removed,
                              std::optional<Pass> added) {
  std::vector<std::string> names;
  for (const Pass& pass : passes()) names.push_back(pass.name);
  for (Stage& stage : stages_) {
    auto place = std::ranges::find(stage.passes, name, &Pass::name);
    if (place == stage.passes.end()) continue;
    if (added && std::ranges::count(names, added->name) > 0 &&
        (removed == 0 || added->name != name)) {
      return Invalid("the pipeline has a pass '", added->name, "' already");
    }
    place = stage.passes.erase(place + offset, place + offset + removed);
    if (added) stage.passes.insert(place, *std::move(added));
    built_in_ = false;
    return absl::OkStatus();
  }
  return Invalid("the pipeline has no pass '", name, "'",
                 DidYouMean(name, names));
}

absl::Status Pipeline::InsertBefore(std::string_view name, Pass pass,
                                    CallSite site) {
  return At(site, Splice(name, 0, 0, std::move(pass)));
}

absl::Status Pipeline::InsertAfter(std::string_view name, Pass pass,
                                   CallSite site) {
  return At(site, Splice(name, 1, 0, std::move(pass)));
}

absl::Status Pipeline::Replace(std::string_view name, Pass pass,
                               CallSite site) {
  return At(site, Splice(name, 0, 1, std::move(pass)));
}

absl::Status Pipeline::Remove(std::string_view name, CallSite site) {
  return At(site, Splice(name, 0, 1, std::nullopt));
}

absl::Status Pipeline::Disable(const std::vector<std::string>& names) {
  const std::vector<Pass> all = passes();
  std::vector<std::string> optional;
  for (const Pass& pass : all) {
    if (pass.optional) optional.push_back(pass.name);
  }
  for (const std::string& name : names) {
    if (std::ranges::count(optional, name) > 0) continue;
    const bool exists = std::ranges::count(all, name, &Pass::name) > 0;
    const std::string hint = exists ? "" : DidYouMean(name, optional);
    return Invalid(
        exists ? "no step can run without the pass '" : "there is no pass '",
        name, "'",
        hint.empty()
            ? "; these can be disabled: " + absl::StrJoin(optional, ", ")
            : hint);
  }
  for (Stage& stage : stages_) {
    std::erase_if(stage.passes, [&](const Pass& pass) {
      return std::ranges::count(names, pass.name) > 0;
    });
  }
  return absl::OkStatus();
}

std::pair<Pipeline, Pipeline> Pipeline::SplitAtPlan() const {
  std::pair halves(*this, *this);
  auto& [before, after] = halves;
  bool follows_plan = false;
  for (size_t i = 0; i < stages_.size(); ++i) {
    const std::vector<Pass>& passes = stages_[i].passes;
    const auto split =
        follows_plan ? passes.begin()
                     : std::ranges::find(passes, true, &Pass::follows_plan);
    follows_plan = follows_plan || split != passes.end();
    before.stages_[i].passes.assign(passes.begin(), split);
    after.stages_[i].passes.assign(split, passes.end());
    // Only the half in which a stage ends checks the stage's invariant.
    (follows_plan ? before : after).stages_[i].check = nullptr;
  }
  return halves;
}

absl::Status Pipeline::Run(Graph& graph, const PassContext& context,
                           const RunOptions& options) const {
  const bool verifies = !built_in_ || !options.trust_built_in;
  // A user's broken pass may also be wrong about having changed nothing.
  Verify verify = Verify::kAlways;
  if (built_in_) verify = verifies ? Verify::kIfChanged : Verify::kNever;
  if (verifies)
    SW_RETURN_IF_ERROR(
        WithContext(VerifyGraph(graph), "before the first pass"));
  for (const Stage& stage : stages_) {
    for (const Pass& pass : stage.passes)
      SW_RETURN_IF_ERROR(RunPass(pass, graph, context, options, verify));
    if (verifies && stage.check) {
      SW_RETURN_IF_ERROR(
          WithContext(stage.check(graph, context),
                      absl::StrCat("after the stage '", stage.name, "'")));
    }
  }
  return absl::OkStatus();
}

}  // namespace shardwright
