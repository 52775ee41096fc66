#include "shardwright/engine/kept_gradients.h"

#include <string>
#include <utility>
#include <vector>

#include "shardwright/ir/builder.h"

namespace shardwright {
namespace {

std::vector<std::string> WithKeptSlot(std::vector<std::string> slots) {
  slots.emplace_back(kKeptGradientSlot);
  return slots;
}

// Copies the gradient to the last slot, and returns the update without it.
Update KeepGradient(Update update) {
  Apply("cast_into", update.slots.back(), {update.gradient});
  update.slots.pop_back();
  return update;
}

class MatrixKeeper : public MatrixRule {
 public:
  explicit MatrixKeeper(const MatrixRule* inner) : inner_(inner) {}

  bool Updates(std::string_view parameter) const override {
    return inner_->Updates(parameter);
  }
  std::vector<std::string> Slots() const override {
    return WithKeptSlot(inner_->Slots());
  }
  Tensor Direction(const Update& update) const override {
    return inner_->Direction(KeepGradient(update));
  }
  Tensor Transform(Tensor directions) const override {
    return inner_->Transform(directions);
  }
  Tensor Step(const Update& update) const override {
    return inner_->Step(update);
  }

 private:
  const MatrixRule* inner_;
};

class Keeper : public Optimizer {
 public:
  explicit Keeper(std::unique_ptr<Optimizer> inner)
      : inner_(std::move(inner)), matrices_(inner_->matrix_rule()) {}

  std::vector<std::string> Slots() const override {
    return WithKeptSlot(inner_->Slots());
  }
  Tensor Apply(const Update& update) const override {
    return inner_->Apply(KeepGradient(update));
  }
  const MatrixRule* matrix_rule() const override {
    return inner_->matrix_rule() == nullptr ? nullptr : &matrices_;
  }

 private:
  std::unique_ptr<Optimizer> inner_;
  MatrixKeeper matrices_;
};

}  // namespace

std::unique_ptr<Optimizer> KeepingGradients(
    std::unique_ptr<Optimizer> optimizer) {
  return std::make_unique<Keeper>(std::move(optimizer));
}

}  // namespace shardwright
