#include "shardwright/nn/module.h"

#include <fnmatch.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/builder.h"

namespace shardwright::nn {
namespace {

std::string Join(const Module* parent, std::string_view name) {
  if (parent == nullptr || parent->path().empty()) return std::string(name);
  return absl::StrCat(parent->path(), ".", name);
}

}  // namespace

bool MatchesGlob(const std::string& glob, const std::string& name) {
  return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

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
  return builder.Parameter(name_, shape_, owner_->block(), !frozen());
}

bool Parameter::frozen() const {
  for (const Module* above = owner_; above != nullptr; above = above->parent_) {
    for (const std::string& glob : above->frozen_) {
      if (MatchesGlob(glob, name_)) return true;
    }
  }
  return false;
}

Module::Module(Module* parent, std::string_view name)
    : parent_(parent), path_(Join(parent, name)) {}

absl::Status Module::Freeze(const std::string& glob, CallSite site) {
  SW_RETURN_IF_ERROR(At(site, CheckGlob(glob)));
  frozen_.push_back(glob);
  return absl::OkStatus();
}

void Module::KeepInFloat32() {
  for (Module* module = this; module != nullptr; module = module->parent_) {
    module->float32_modules_.push_back(path_);
  }
}

absl::Status Module::CheckGlob(const std::string& glob) const {
  const auto matches_any = [this](const std::string& pattern) {
    return std::ranges::any_of(parameters_, [&](const Parameter* parameter) {
      return MatchesGlob(pattern, parameter->name());
    });
  };
  if (matches_any(glob)) return absl::OkStatus();
  const std::string problem = absl::StrCat("'", glob, "' matches no parameter");
  for (const std::string& near :
       {glob + ".*", "*." + glob, "*." + glob + ".*"}) {
    if (matches_any(near))
      return Invalid(problem, "; did you mean '", near, "'?");
  }
  if (parameters_.empty()) return Invalid(problem);
  return Invalid(problem, "; their names are like '",
                 parameters_.front()->name(), "' and '",
                 parameters_[parameters_.size() / 2]->name(), "'");
}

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
