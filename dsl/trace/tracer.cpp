#include "dsl/trace/tracer.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

namespace tilewright::detail {
namespace {

using Role = ir::Parameter::Role;
using Target = ir::Parameter::Target;

thread_local Tracer* current_tracer = nullptr;
std::atomic<uint32_t> trace_count{0};

}  // namespace

ir::Function trace_kernel(const KernelSource& source, std::span<const Word> bindings) {
  Tracer tracer(source, bindings);
  source.body();
  return std::move(tracer).finish();
}

Tracer::Tracer(const KernelSource& source, std::span<const Word> bindings)
    : bindings_(bindings), subject_(source.name), scopes_(1), serial_(++trace_count), outer_(current_tracer) {
  function_.name = source.name;
  function_.argument_names = source.argument_names;
  declare_parameters(source);
  describe_views(source);
  current_tracer = this;
}

Tracer::~Tracer() { current_tracer = outer_; }

// Parameter number n is node number n.
void Tracer::declare_parameters(const KernelSource& source) {
  const auto declare = [&](ir::Parameter parameter) {
    add({.opcode = ir::Opcode::Parameter,
         .type = {parameter.element, parameter.role == Role::Pointer},
         .attribute = std::ssize(function_.parameters)});
    function_.parameters.push_back(parameter);
  };
  for (int position = 0; position < std::ssize(source.parameters); ++position) {
    const auto [kind, element, converts, optional] = source.parameters[position];
    if (kind == ParameterKind::Constexpr || (optional && binding(position) == kAbsent)) continue;
    const DType type = converts ? tensor_type(binding(position)) : element;
    if (kind == ParameterKind::TensorList) declare({Role::Pointer, type, position, 0, Target::TensorList});
    if (kind == ParameterKind::TensorList || kind == ParameterKind::IndexList) {
      declare({Role::Pointer, DType::I64, position, 0, Target::Table});
      declare({Role::Size, DType::I64, position});
      continue;
    }
    declare({kind == ParameterKind::Scalar ? Role::Scalar : Role::Pointer, type, position});
    for (int dim = 0; kind == ParameterKind::View && dim < view_rank(binding(position)); ++dim) {
      declare({Role::Size, DType::I64, position, dim});
      if (!has_unit_stride(binding(position), dim)) declare({Role::Stride, DType::I64, position, dim});
    }
  }
}

void Tracer::describe_views(const KernelSource& source) {
  for (size_t n = 0; n < function_.parameters.size(); ++n) {
    const ir::Parameter& own = function_.parameters[n];
    if (own.role != Role::Size || source.parameters[own.position].kind == ParameterKind::TensorList) continue;
    Dimensions& view = dimensions(parameter(own.position));
    view.sizes.push_back(&function_.nodes[n]);
    view.strides.push_back(has_unit_stride(binding(own.position), own.dim)
                               ? add({ir::Opcode::Constant, {DType::I64}, {}, 1})
                               : &function_.nodes[n + 1]);
  }
}

Tracer& Tracer::current(Location where) {
  if (current_tracer == nullptr) {
    fail(ErrorKind::Kernel, "{}:{}: the tile language can only be used inside a kernel", where.file_name(),
         where.line());
  }
  if (where.line() != 0) current_tracer->where_ = where;
  return *current_tracer;
}

ir::Function Tracer::finish() && {
  reject_abandoned_loop();
  if (scopes_.size() != 1) reject("a loop or a branch was left by an exception, and is still open");
  function_.body = std::move(scopes_.back().nodes);
  ir::verify(function_);
  return std::move(function_);
}

ir::Node* Tracer::add(ir::Node node) {
  const Shape& shape = node.type.shape;
  int64_t elements = 1;
  for (const int64_t extent : shape) {
    if (extent < 1) reject("a tile of shape {} is empty; extents must be at least 1", shape);
    if (extent > kMaxTileElements / elements) {
      reject("a tile of shape {} exceeds the limit of {} elements", shape, kMaxTileElements);
    }
    elements *= extent;
  }
  if (function_.nodes.size() >= kMaxTracedNodes) {
    reject("more than {} operations were traced; a C++ loop is unrolled, so use tl::range", kMaxTracedNodes);
  }

  const Key key{node.opcode,  node.op, node.attribute, node.type.element, {shape.begin(), shape.end()},
                node.operands};
  if (node.is_pure()) {
    for (const Scope& scope : scopes_) {
      if (const auto found = scope.pure.find(key); found != scope.pure.end()) return found->second;
    }
  }
  node.where = where_;
  ir::Node* added = function_.add(std::move(node));
  in_scope_.push_back(true);
  scopes_.back().nodes.push_back(added);
  if (added->is_pure()) scopes_.back().pure.emplace(key, added);
  return added;
}

ir::Node* Tracer::node_of(Value value) {
  reject_abandoned_loop();
  if (value.trace != serial_)
    reject("this value belongs to another kernel, or to an earlier trace of this one");
  ir::Node& node = function_.nodes[value.node];
  if (!in_scope_[value.node]) {
    reject("a value made at {} is used outside its loop or branch; carry it out in a tl::Var",
           ir::short_location(node.where));
  }
  return &node;
}

ir::Node* Tracer::parameter(int position, int nth) {
  const auto first = std::ranges::find(function_.parameters, position, &ir::Parameter::position);
  return &function_.nodes[first - function_.parameters.begin() + nth];
}

int Tracer::add_message(ir::Message message) {
  function_.messages.push_back(std::move(message));
  return static_cast<int>(function_.messages.size()) - 1;
}

int Tracer::add_scratch(ir::Scratch scratch) {
  function_.scratch.push_back(scratch);
  return static_cast<int>(function_.scratch.size()) - 1;
}

int Tracer::add_scan(ir::ScanRule scan) {
  function_.scans.push_back(std::move(scan));
  return static_cast<int>(function_.scans.size()) - 1;
}

ir::Node* Tracer::add_detached(ir::Node node) {
  in_scope_.push_back(false);
  return function_.add(std::move(node));
}

ir::Region Tracer::record(const std::function<void()>& body) {
  ir::Node* owner = add_detached({ir::Opcode::If});
  open(owner);
  body();
  close();
  return std::move(owner->regions[0]);
}

void Tracer::open(ir::Node* owner) { scopes_.push_back({owner}); }

void Tracer::close() {
  Scope& scope = scopes_.back();
  for (const ir::Node* node : scope.nodes) in_scope_[node->id] = false;
  in_scope_[scope.owner->id] = false;
  scope.owner->regions.push_back(std::move(scope.nodes));
  scopes_.pop_back();
}

void Tracer::abandon(Location where) noexcept {
  if (!abandoned_) abandoned_ = where;
}

void Tracer::reject_abandoned_loop() {
  if (!abandoned_) return;
  where_ = *abandoned_;
  reject(
      "a C++ break or return left this tl::range while it was being traced; use tl::break_() or "
      "tl::return_()");
}

bool Tracer::in_loop() const {
  return std::ranges::any_of(scopes_, [](const Scope& scope) {
    return scope.owner != nullptr && scope.owner->opcode != ir::Opcode::If;
  });
}

ir::Node* Tracer::fresh_branch(Value value) {
  const ir::Region& nodes = scopes_.back().nodes;
  const bool fresh = value.trace == serial_ && !nodes.empty() &&
                     std::cmp_equal(nodes.back()->id, value.node) && nodes.back()->regions.size() == 1;
  if (!fresh) reject("else_ must follow its tl::if_ directly, and once");
  return nodes.back();
}

}  // namespace tilewright::detail
