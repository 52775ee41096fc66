#include "shardwright/app/trainer/model_agreement.h"

#include <chrono>
#include <filesystem>
#include <future>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "shardwright/app/config/load/load.h"
#include "shardwright/app/trainer/heartbeat.h"
#include "shardwright/app/trainer/kept_models.h"
#include "shardwright/app/trainer/model_source.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/base/status.h"
#include "shardwright/hub/name.h"

namespace shardwright::trainer {
namespace {

constexpr std::string_view kLocating = "finding the model";

bool IsCommitOfName(const std::string& earlier, const std::string& given) {
  std::optional<hub::Name> name = hub::Name::Parse(earlier);
  if (!name || name->commit.empty()) return false;
  name->commit.clear();
  return name->ToString() == given;
}

bool IsCheckpointOfRun(const std::filesystem::path& earlier,
                       const std::filesystem::path& given) {
  const std::filesystem::path series = earlier.parent_path();
  return IsCheckpoint(earlier) &&
         (series == given || series == CheckpointsOf(given).folder());
}

// Whether `given` is what `earlier` stands for, or a run's folder around that.
bool LeadsTo(const std::string& given, const std::string& earlier) {
  if (given.empty() || earlier.empty()) return given == earlier;
  const std::filesystem::path rest =
      std::filesystem::path(OriginOfKeptModel(earlier))
          .lexically_relative(given);
  return given == earlier || (!rest.empty() && *rest.begin() != "..");
}

// Whether `earlier` names the models that its run kept of `given`.
bool IsKeptOf(const Config::Model& earlier, const Config::Model& given) {
  if (OriginOfKeptModel(earlier.from) == earlier.from &&
      OriginOfKeptModel(earlier.adapter) == earlier.adapter) {
    return false;
  }
  // An adapter that named its base has moved to model.adapter.
  return (LeadsTo(given.from, earlier.from) &&
          LeadsTo(given.adapter, earlier.adapter)) ||
         (given.adapter.empty() && !given.from.empty() &&
          LeadsTo(given.from, earlier.adapter));
}

// The processes that have a `turn` locate the model. All keep exchanging until
// the last is done, so no single exchange waits for a download.
absl::StatusOr<Config::Model> LocateInTurn(const Config::Model& model,
                                           bool turn, Job& job) {
  std::packaged_task<absl::StatusOr<Config::Model>(const std::stop_token&)>
      locate([&](const std::stop_token& stop) {
        return turn ? LocateModel(model, ModelParts::kAll, stop) : model;
      });
  auto future = locate.get_future();
  const std::jthread worker(std::move(locate));
  SW_RETURN_IF_ERROR(WaitWithAll(job, kLocating, [&](auto time) {
    return future.wait_for(time) == std::future_status::ready;
  }));
  return future.get();
}

}  // namespace

Config::Model ModelOfEarlierRun(const Config& config) {
  Config::Model model = config.model;
  const std::filesystem::path folder = config.output.dir;
  const bool finished = FinishedSteps(folder) > 0;
  if (!finished && CheckpointsOf(folder).Steps().empty()) return model;
  const absl::StatusOr<Config> earlier = LoadConfig(folder / kConfigFile, {});
  if (!earlier.ok()) return model;
  const Config::Model first = {
      .from = FollowKeptModel(earlier->model.from, folder),
      .adapter = FollowKeptModel(earlier->model.adapter, folder)};
  const bool goes_on = !(finished && config.output.overwrite);
  if (goes_on && IsKeptOf(first, model)) {
    model.adapter = first.adapter;
  } else if (!IsCommitOfName(first.from, model.from) &&
             !(goes_on && IsCheckpointOfRun(first.from, model.from))) {
    return model;
  }
  Log(absl::StrCat("Keeping to ", first.from,
                   ", which the run in output.dir started from"));
  model.from = first.from;
  return model;
}

absl::StatusOr<Config::Model> AgreeOnModel(const Config& config, Job& job) {
  absl::StatusOr<Config::Model> model = config.model;
  const auto locate = [&](bool turn) {
    model = job.processes() == 1 ? LocateModel(*model, ModelParts::kAll)
                                 : LocateInTurn(*model, turn, job);
    absl::Status status =
        WithKeyOrigin(config, WithContext(model.status(), "model.from"));
    SW_RETURN_IF_ERROR(job.Agree(kLocating, status));
    return status;
  };
  SW_RETURN_IF_ERROR(locate(job.leads()));
  if (job.processes() == 1) return model;

  // A path may be another on each machine, unless all were given the same one.
  SW_ASSIGN_OR_RETURN(const std::string given,
                      job.Broadcast(kLocating, config.model.from));
  SW_ASSIGN_OR_RETURN(const std::string chosen,
                      job.Broadcast(kLocating, model->from));
  if (model->from == given) model->from = chosen;
  const Heartbeat heartbeat("Waiting for other machines to download the model");
  SW_RETURN_IF_ERROR(locate(!job.leads()));
  return model;
}

}  // namespace shardwright::trainer
