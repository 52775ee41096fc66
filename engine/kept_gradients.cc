#include "shardwright/engine/kept_gradients.h"

#include <string>
#include <utility>
#include <vector>

#include "shardwright/ir/builder.h"

namespace shardwright {
namespace {

class Keeper : public Optimizer {
 public:
  explicit Keeper(std::unique_ptr<Optimizer> inner)
      : inner_(std::move(inner)) {}

  std::vector<std::string> Slots() const override {
    std::vector<std::string> slots = inner_->Slots();
    slots.emplace_back(kKeptGradientSlot);
    return slots;
  }

  Tensor Apply(const Update& update) const override {
    shardwright::Apply("cast_into", update.slots.back(), {update.gradient});
    Update rest = update;
    rest.slots.pop_back();
    return inner_->Apply(rest);
  }

 private:
  std::unique_ptr<Optimizer> inner_;
};

}  // namespace

std::unique_ptr<Optimizer> KeepingGradients(
    std::unique_ptr<Optimizer> optimizer) {
  return std::make_unique<Keeper>(std::move(optimizer));
}

}  // namespace shardwright
