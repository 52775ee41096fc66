#include "shardwright/nn/module.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "shardwright/ir/builder.h"

namespace shardwright::nn {
namespace {

std::string Join(const Module* parent, std::string_view name) {
  if (parent == nullptr || parent->path().empty()) return std::string(name);
  return absl::StrCat(parent->path(), ".", name);
}

}  // namespace

Parameter::Parameter(Module* owner, std::string_view name, Shape shape,
                     Init init)
    : owner_(owner),
      name_(Join(owner, name)),
      shape_(std::move(shape)),
      init_(init) {
  for (Module* module = owner; module != nullptr; module = module->parent_) {
    module->parameters_.push_back(this);
  }
}

Tensor Parameter::In(Tensor like) const {
  return like.builder() == nullptr ? Tensor() : In(*like.builder());
}

Tensor Parameter::In(GraphBuilder& builder) const {
  const Module::Scope scope(&builder, owner_->path());
  return builder.Parameter(name_, shape_, owner_->block());
}

Module::Module(Module* parent, std::string_view name)
    : parent_(parent), path_(Join(parent, name)) {}

const std::string& Module::block() const {
  const Module* block = this;
  for (const Module* above = this; above != nullptr; above = above->parent_) {
    if (above->is_block_) block = above;
  }
  return block->path_;
}

Module::Scope::Scope(GraphBuilder* builder, const std::string& path)
    : builder_(builder) {
  if (builder_ != nullptr) {
    outer_ = std::exchange(builder_->metadata().module, path);
  }
}

Module::Scope::~Scope() {
  if (builder_ != nullptr) builder_->metadata().module = std::move(outer_);
}

}  // namespace shardwright::nn
