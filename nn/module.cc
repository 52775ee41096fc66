#include "shardwright/nn/module.h"

#include <fnmatch.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/builder.h"

namespace shardwright::nn {
namespace {

std::string Join(std::string_view path, std::string_view name) {
  return absl::StrCat(path, path.empty() || name.empty() ? "" : ".", name);
}

std::string Join(const Module* parent, std::string_view name) {
  return Join(parent == nullptr ? std::string_view() : parent->path(), name);
}

constexpr std::string_view kOutsideModel =
    "belongs to a network that is no part of the model, and would be taken for "
    "the model's own of that name; hold the network with Adopt(\"name\", ...)";

}  // namespace

bool MatchesGlob(const std::string& glob, const std::string& name) {
  return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

Parameter::Parameter(Module* owner, std::string_view name, Shape shape,
                     Init init, Kind kind)
    : owner_(owner),
      name_(Join(owner, name)),
      shape_(std::move(shape)),
      init_(init),
      kind_(kind) {
  if (owner != nullptr) owner->own_parameters_.push_back(this);
  for (Module* module = owner; module != nullptr; module = module->parent_) {
    module->parameters_.push_back(this);
  }
}

Tensor Parameter::In(Operand like) const {
  if (like.builder() == nullptr) return like;
  like.builder()->Locate(like.location());
  return In(*like.builder());
}

Tensor Parameter::In(GraphBuilder& builder) const {
  const Module::Scope scope(&builder, owner_->path());
  if (!owner_->IsInModelOf(builder))
    builder.Fail("parameter", absl::StrCat("'", name_, "' ", kOutsideModel));
  return builder.Parameter(name_, shape_, owner_->block(), !frozen());
}

bool Parameter::frozen() const {
  if (frozen_ || is_buffer()) return true;
  for (const Module* above = owner_; above != nullptr; above = above->parent_) {
    for (const std::string& glob : above->frozen_) {
      if (MatchesGlob(glob, name_)) return true;
    }
  }
  return false;
}

Module::Module(Module* parent, std::string_view name)
    : parent_(parent), path_(Join(parent, name)) {
  if (parent != nullptr) parent->children_.push_back(this);
}

void Module::AdoptRoot(std::string_view name, std::unique_ptr<Module> root) {
  root->Prefix(Join(this, name));
  root->parent_ = this;
  // Under an empty name the network has this module's path, which takes in
  // more.
  if (name.empty() && std::erase(root->float32_modules_, path_) > 0) {
    for (const Module* child : root->children_)
      root->float32_modules_.push_back(child->path_);
  }
  for (Module* module = this; module != nullptr; module = module->parent_) {
    std::ranges::copy(root->parameters_,
                      std::back_inserter(module->parameters_));
    std::ranges::copy(root->float32_modules_,
                      std::back_inserter(module->float32_modules_));
  }
  children_.push_back(root.get());
  adopted_.push_back(std::move(root));
}

void Module::Prefix(const std::string& prefix) {
  path_ = Join(prefix, path_);
  for (Parameter* parameter : own_parameters_)
    parameter->name_ = Join(prefix, parameter->name_);
  const std::string literal = absl::StrReplaceAll(
      prefix, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
  for (std::string& glob : frozen_) glob = Join(literal, glob);
  for (std::string& path : float32_modules_) path = Join(prefix, path);
  for (Module* child : children_) child->Prefix(prefix);
}

bool Module::IsInModelOf(const GraphBuilder& builder) const {
  const void* model = builder.options().model;
  for (const Module* above = this; above != nullptr; above = above->parent_) {
    if (above == model) return true;
  }
  return model == nullptr;
}

void Module::CheckIsInModel(const Operand& x) const {
  if (x.builder() == nullptr || parameters_.empty() ||
      IsInModelOf(*x.builder()))
    return;
  Fail(x, "parameter",
       absl::StrCat("'", parameters_.front()->name(), "' ", kOutsideModel));
}

absl::Status Module::Freeze(const std::string& glob, CallSite site) {
  SW_RETURN_IF_ERROR(At(site, CheckGlob(glob)));
  frozen_.push_back(glob);
  return absl::OkStatus();
}

void Module::FreezeExisting() {
  for (Parameter* parameter : own_parameters_) parameter->frozen_ = true;
  for (Module* child : children_) child->FreezeExisting();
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
