// Modules and their named parameters. They hold no numbers and know nothing of
// ranks, precision or memory: calling one only adds nodes to a graph.

#ifndef SHARDWRIGHT_NN_MODULE_H_
#define SHARDWRIGHT_NN_MODULE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/base/call_site.h"
#include "shardwright/ir/tensor.h"
#include "shardwright/ir/type.h"
#include "shardwright/nn/init.h"

namespace shardwright::nn {

class Module;

// Whether all of `name` matches, with the shell's `*`, `?` and `[...]`.
bool MatchesGlob(const std::string& glob, const std::string& name);

// A weight, named by its owner's path and its own name: "mlp.up.weight". Using
// one in several places ties them.
class Parameter {
 public:
  enum class Kind : uint8_t {
    kWeight,
    // A stored constant, like a buffer of PyTorch. It is loaded and exported,
    // but it is always frozen, and a plan does not count it as a parameter.
    kBuffer,
  };

  Parameter(Module* owner, std::string_view name, Shape shape, Init init,
            Kind kind = Kind::kWeight);
  Parameter(const Parameter&) = delete;
  Parameter& operator=(const Parameter&) = delete;

  // The weight as a tensor in the graph of `like`.
  Tensor In(Operand like) const;
  Tensor In(GraphBuilder& builder) const;

  const std::string& name() const { return name_; }
  const Shape& shape() const { return shape_; }
  const Init& init() const { return init_; }
  bool frozen() const;
  bool is_buffer() const { return kind_ == Kind::kBuffer; }

 private:
  friend class Module;

  const Module* owner_;
  std::string name_;
  Shape shape_;
  Init init_;
  Kind kind_;
  bool frozen_ = false;  // A glob of a module above may freeze it too.
};

// A node of a model's tree. Submodules and parameters are members, constructed
// with `this` and a name:
//
//   class Mlp : public nn::Module {
//    public:
//     Mlp(Module* parent, std::string_view name) : Module(parent, name) {}
//
//     Tensor operator()(Tensor x) const {
//       const Scope scope = Enter(x);
//       return down_(Relu(up_(x)));
//     }
//
//    private:
//     nn::Linear up_{this, "up", 64, 256};
//     nn::Linear down_{this, "down", 256, 64};
//   };
class Module {
 public:
  Module(Module* parent, std::string_view name);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  // The names from the root down, joined by dots.
  const std::string& path() const { return path_; }

  // Its own and its submodules', in the order of construction.
  const std::vector<const Parameter*>& parameters() const {
    return parameters_;
  }

  // The modules directly below this one, for a converter such as AddLora.
  const std::vector<Module*>& children() { return children_; }

  // Makes this module one block: the unit in which sharded weights are gathered
  // and released. Outside any block, each module's own weights make one.
  void MarkAsBlock() { is_block_ = true; }

  // Keeps some of this module's parameters as they are: they get no gradient,
  // optimizer state or reduction. `glob` must match at least one's name.
  absl::Status Freeze(const std::string& glob = "*",
                      CallSite site = CallSite::current());

  // Freezes the parameters that this module has now, and none that come later.
  void FreezeExisting();

  // Refuses a glob that matches none of its parameters, with a hint.
  absl::Status CheckGlob(const std::string& glob) const;

  // Has this module and its submodules compute in fp32 under mixed precision,
  // on fp32 weights.
  void KeepInFloat32();
  // The paths of those at or below this one that were asked to.
  const std::vector<std::string>& float32_modules() const {
    return float32_modules_;
  }

 protected:
  // While it lives, new nodes carry the module's path, for errors and dumps.
  class [[nodiscard]] Scope {
   public:
    Scope(GraphBuilder* builder, const std::string& path);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    GraphBuilder* builder_;
    std::string outer_;
  };

  // The root of a tree.
  Module() = default;

  Scope Enter(Tensor x) const { return {x.builder(), path_}; }

  // Makes a whole network a submodule, and puts `name` before its parameters'
  // names. That is how a model holds a second one, such as a teacher:
  //
  //   nn::Llama& teacher_ =
  //       Adopt("teacher", std::make_unique<nn::Llama>(config, length));
  //
  // With an empty name the parameters keep theirs.
  template <typename Network>
  Network& Adopt(std::string_view name, std::unique_ptr<Network> network) {
    Network& adopted = *network;
    AdoptRoot(name, std::move(network));
    return adopted;
  }

  // Fails the graph of `x`, at the line that passed it, unless this module is
  // part of the model that is being traced.
  void CheckIsInModel(const Operand& x) const;

 private:
  friend class Parameter;

  // The path of the outermost block that holds this module, or its own.
  const std::string& block() const;
  void AdoptRoot(std::string_view name, std::unique_ptr<Module> root);
  // Puts `prefix` before the paths of this module and of all below it.
  void Prefix(const std::string& prefix);
  bool IsInModelOf(const GraphBuilder& builder) const;

  Module* parent_ = nullptr;
  std::string path_;
  std::vector<Module*> children_;
  std::vector<std::unique_ptr<Module>> adopted_;
  std::vector<Parameter*> own_parameters_;
  std::vector<const Parameter*> parameters_;
  std::vector<std::string> frozen_;  // Globs.
  std::vector<std::string> float32_modules_;
  bool is_block_ = false;
};

// Layers 0 to count - 1, each built as Layer(parent, index, config).
template <typename Layer, typename Config>
std::deque<Layer> MakeStack(Module* parent, int64_t count,
                            const Config& config) {
  std::deque<Layer> layers;
  for (int64_t i = 0; i < count; ++i) layers.emplace_back(parent, i, config);
  return layers;
}

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_MODULE_H_
