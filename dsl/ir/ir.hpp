// The tile IR: what a trace records and the interpreter runs.
//
// It is typed SSA with structured control flow. Conversions and broadcasts are explicit, so the operands of
// an element-wise node agree in shape. A tl::Var is a Variable node, reached through Read and Write.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "tilewright/lang/trace.hpp"

namespace tilewright::detail::ir {

enum class Opcode : uint8_t {
  // Pure.
  Parameter,    // attribute: its number
  Constant,     // attribute: its word
  ProgramId,    // attribute: the grid axis
  NumPrograms,  // attribute: the grid axis
  Arange,       // attribute: the first value
  ExpandDims,   // (tile); attribute: the new axis
  Broadcast,    // (tile), aligned at the last axis
  Map,          // `op` on each element
  Offset,       // (pointer, elements)
  Reduce,       // (tile) by `op`; attribute: a bit for each axis that goes
  // These happen where they stand.
  Load,       // (pointer, mask, other)
  Store,      // (pointer, value, mask)
  AtomicAdd,  // (pointer, value, mask); attribute: the MemoryOrder
  Check,      // (condition, values...); attribute: its number
  Variable,   // (initial value)
  Read,       // (variable)
  Write,      // (variable, value)
  // Control flow.
  For,   // (start, end, step) {body}; its value is the counter
  Loop,  // {body}, until a Break
  If,    // (condition) {then} {else}
  Break,
  Return,
};

std::string_view to_string(Opcode opcode);

struct Type {
  DType element = DType::Bool;
  bool pointer = false;  // to `element`
  Shape shape = {};

  friend bool operator==(const Type&, const Type&) = default;
};

std::string to_string(const Type& type);

struct Node;
using Region = std::vector<Node*>;

struct Node {
  Opcode opcode;
  Type type = {};
  std::vector<Node*> operands = {};
  int64_t attribute = 0;
  Op op = Op::Add;
  Location where = {};
  std::vector<Region> regions = {};
  int id = -1;

  bool is_pure() const { return opcode <= Opcode::Reduce; }
  bool writes_memory() const { return opcode == Opcode::Store || opcode == Opcode::AtomicAdd; }
};

// One 8-byte argument of the compiled kernel. A View is several, and a Constexpr none.
struct Parameter {
  enum class Role : uint8_t { Pointer, Scalar, Size, Stride };

  Role role;
  DType element;
  int position;  // in the kernel's signature
  int dim = 0;   // of a Size or a Stride
};

struct Check {
  std::string message;
  std::vector<DType> types;
  Location where;
};

struct Function {
  Function() = default;
  Function(Function&&) = default;  // a copy would point into the original: see clone

  // The new node belongs to no region yet.
  Node* add(Node node) {
    node.id = static_cast<int>(nodes.size());
    return &nodes.emplace_back(std::move(node));
  }

  std::string name;
  std::vector<Parameter> parameters;
  std::vector<Check> checks;
  Region body;
  std::deque<Node> nodes;
};

// Visits each node in program order, a node before its regions.
template <class Visitor>
void walk(const Region& region, const Visitor& visit) {
  for (Node* node : region) {
    visit(*node);
    for (const Region& inner : node->regions) walk(inner, visit);
  }
}

Function clone(const Function& function);

// "file.cpp:12", without the folders.
std::string short_location(Location where);

std::string print(const Function& function);

// Throws an internal error if the function is ill-typed, or uses a value where it is not defined.
void verify(const Function& function);

}  // namespace tilewright::detail::ir
